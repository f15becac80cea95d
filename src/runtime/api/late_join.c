#include "runtime/api/late_join.h"

#include <pthread.h>

#include "runtime/api/metrics.h"
#include "runtime/api/recorder_link.h"
#include "runtime/core/event_edges.h"
#include "runtime/core/event_writer.h"

__attribute__((used, section(".data"))) struct door door = {.magic = DOOR_MAGIC,
                                                            .listeners =
                                                                (uintptr_t)&dwell_listeners,
                                                            .is_recorded = (uintptr_t)&is_recorded};

static _Atomic uint64_t taken_offer;
static atomic_flag is_taking;
static THREAD_LOCAL uint64_t offer_of_ring;

/* Signals are blocked, or a handler that writes an event would wait for its own thread. */
static void take_offer(void)
{
    uint64_t blocked = machine_block_signals();
    while (atomic_flag_test_and_set(&is_taking))
        SYSTEM_CALL(sched_yield);
    uint64_t number = door.offer.number;
    bool is_new = taken_offer != number &&
                  connection_adopt((struct session *)door.offer.session, &door.offer.attachment);
    if (is_new)
        event_edges_start_late();
    taken_offer = number;
    atomic_flag_clear(&is_taking);
    if (is_new)
        metrics_publish_all(metric_page_shared());
    machine_restore_signals(blocked);
}

static void set_flags(bool is_on)
{
    is_recorded = is_on;
    __atomic_store_n((uint8_t *)&dwell_listeners + LISTENERS_RECORDER_BYTE, is_on,
                     __ATOMIC_SEQ_CST);
}

static bool is_joined(void)
{
    if (__builtin_expect(taken_offer != door.offer.number, false))
        take_offer();
    if (__builtin_expect(connection_session() != NULL, true))
        return true;
    set_flags(false);
    /* The next recorder may have set them since this thread looked. */
    if (taken_offer != door.offer.number)
        set_flags(true);
    return false;
}

static void raise_to(_Atomic uint64_t *highest, uint64_t value)
{
    for (uint64_t known = *highest; known < value;)
        atomic_compare_exchange_weak(highest, &known, value);
}

/* False if it is to be left out: it is part of something that began before the recording did. */
static bool detach_from_past(struct event *event)
{
    uint64_t *request = &event->operands[OPERAND_REQUEST];
    uint64_t *reference = &event->operands[OPERAND_REFERENCE];
    if (*request && *request <= door.offer.last_old_request) {
        *request = *reference = 0;
        return event->kind == EVENT_REQUEST_SWITCH;
    }
    return !*reference || event_id_stream(*reference) > door.offer.last_old_stream;
}

static uint64_t write_late(const struct event *given)
{
    struct event event = *given;
    if (!is_joined() || !event_settings.ring_size || !detach_from_past(&event))
        return 0;
    if (__builtin_expect(offer_of_ring != taken_offer, false)) {
        uint64_t blocked = machine_block_signals();
        if (!event_ring_stream())
            event_ring_unmap(&event_ring);
        offer_of_ring = taken_offer;
        machine_restore_signals(blocked);
    }
    uint64_t id = event_write(&event);
    raise_to(&door.last_stream, event_id_stream(id));
    return id;
}

/* A span whose beginning is missing began before the recording, or was counted as lost then. */
static void count_nothing(void)
{
}

/* A scope keeps its site for good, and the next recording would not know it. So it gets none. */
static uint32_t add_no_site(const char *name, size_t length)
{
    (void)name, (void)length;
    return 0;
}

static uint64_t next_request(void)
{
    uint64_t id = is_joined() ? event_next_request() : 0;
    raise_to(&door.last_request, id);
    return id;
}

static struct metric_page *find_page(void)
{
    return is_joined() ? metric_page_shared() : NULL;
}

const struct event_hooks late_hooks = {.start = is_joined,
                                       .write = write_late,
                                       .count_lost = count_nothing,
                                       .add_site = add_no_site,
                                       .next_request = next_request,
                                       .find_metric_page = find_page};

static void resume_in_child(void)
{
    atomic_flag_clear(&is_taking);
    if (!door.offer.number)
        return;
    /* The offer has the parent's pid, which this replaces. */
    if (is_recorded && taken_offer != door.offer.number)
        take_offer();
    connection_resume_in_child();
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, resume_in_child);
}
