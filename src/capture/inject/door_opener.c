#include "capture/inject/door_opener.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/inject/checks.h"
#include "capture/inject/handover.h"
#include "capture/inject/pause.h"
#include "capture/inject/remote_call.h"
#include "capture/inject/transfers.h"
#include "wire/door.h"

bool door_is_open(const struct tracee *tracee, uint64_t address)
{
    struct door door;
    return tracee_read(tracee, address, &door, sizeof door) &&
           session_recorder(tracee, door.offer.session) == getpid();
}

static struct error *read_door(const struct tracee *tracee, uint64_t address, struct door *door)
{
    if (!tracee_read(tracee, address, door, sizeof *door) ||
        memcmp(door->magic, DOOR_MAGIC, sizeof DOOR_MAGIC) != 0)
        return error_new("its libdwell has been unloaded");
    if (door->was_started_recorded)
        return error_new("it was started by another dwell, and can deliver to no second one");
    pid_t recorder = session_recorder(tracee, door->offer.session);
    return recorder ? error_new("another dwell, process %d, is recording them already", recorder)
                    : NULL;
}

/* The session's numbers go on from the process's own, so that the two cannot be confused. */
static void skip_old_numbers(const struct tracee *tracee, const struct door *door,
                             struct session *session, struct door_offer *offer)
{
    /* Each thread may be about to take one more. */
    offer->last_old_request = door->last_request ? door->last_request + tracee->threads.count : 0;
    offer->last_old_stream = door->last_stream < MAX_EVENT_STREAM / 2 ? door->last_stream : 0;
    /* Other processes are counting, and adding never takes a number back. */
    uint64_t request = session->events.requests.last;
    uint64_t stream = session->events.last_stream;
    session->events.requests.last += GREATER(offer->last_old_request, request) - request;
    session->events.last_stream += (uint32_t)(GREATER(offer->last_old_stream, stream) - stream);
}

static struct error *open_door(struct tracee *tracee, uint64_t address, int64_t descriptor,
                               struct session *session)
{
    struct door door;
    TRY(read_door(tracee, address, &door));
    int64_t mapped = REMOTE_SYSTEM_CALL(
        tracee, mmap, door.offer.session, sizeof *session, PROT_READ | PROT_WRITE,
        MAP_SHARED | (door.offer.session ? MAP_FIXED : 0), (uint64_t)descriptor);
    errno = (int)-mapped;
    if (mapped < 0)
        return error_from_errno("it cannot map the memory that it shares with dwell");
    struct door_offer offer = {.session = (uint64_t)mapped,
                               .attachment = attachment_of(tracee->pid),
                               .number = door.offer.number + 1};
    skip_old_numbers(tracee, &door, session, &offer);
    const uint8_t on = 1;
    return tracee_write(tracee, address + offsetof(struct door, offer), &offer, sizeof offer) &&
                   tracee_write(tracee, door.is_recorded, &on, 1) &&
                   tracee_write(tracee, door.listeners + LISTENERS_RECORDER_BYTE, &on, 1)
               ? NULL
               : error_new("its memory cannot be written");
}

static struct error *open_in_pause(struct tracee *tracee, const u64_vector *doors,
                                   const struct ring_reader *session)
{
    int64_t descriptor;
    TRY(handover_descriptor(tracee, session->descriptor, &descriptor));
    struct error *error = NULL;
    vector_each (address, doors)
        error = error ?: open_door(tracee, *address, descriptor, session->session);
    REMOTE_SYSTEM_CALL(tracee, close, (uint64_t)descriptor);
    return error;
}

struct error *doors_open(struct tracee *tracee, const struct injected_library *library,
                         const u64_vector *doors, const struct ring_reader *session)
{
    struct door door;
    vector_each (address, doors)
        TRY(read_door(tracee, *address, &door));
    TRY(check_may_pause(tracee->pid));
    transfers_use_library(tracee, library);
    TRY(transfers_check_room(tracee));
    struct error *error = pause_gently(tracee, library) ?: open_in_pause(tracee, doors, session);
    tracee_resume(tracee);
    return error;
}
