#include "export/fleet/sender.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"

#define FIRST_BACKOFF_NS (250 * MILLISECOND)
#define LONGEST_WAIT_NS (300 * SECOND)

enum {
    MAX_ATTEMPTS = 5,
    MAX_QUEUED_BYTES = 32 << 20,
};

void sender_init(struct sender *sender)
{
    upload_queue_init(&sender->queue, sender->destination.queue_length, MAX_QUEUED_BYTES);
}

/* From half to all of a time that doubles, so that a fleet does not come back all at once. */
static int64_t backoff_ns(int attempts)
{
    uint64_t half = (uint64_t)FIRST_BACKOFF_NS << attempts >> 2;
    return (int64_t)(half + hash_u64((uint64_t)clock_ns(CLOCK_REALTIME)) % half);
}

/* False if that is after the time left at the end. */
static bool wait_until(struct sender *sender, int64_t moment_ns)
{
    if (blocking_queue_sleep(&sender->queue, moment_ns))
        return true;
    if (GREATER(moment_ns, monotonic_ns()) >= sender->destination.stop_at_ns)
        return false;
    struct timespec moment = ns_timespec(moment_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL);
    return true;
}

static void note_state(struct sender *sender, const struct error *error)
{
    const char *name = sender->destination.name;
    if (sender->notify && sender->is_failing != (error != NULL))
        sender->notify(sender->context,
                       error ? format_string("warning: cannot send to %s: %s", name, error->message)
                             : format_string("sending to %s works again", name));
    sender->is_failing = error;
}

struct error *sender_send(void *context, struct upload *upload)
{
    struct sender *sender = context;
    struct attempt attempt = {error_new("the time at the end ran out"), true};
    int64_t retry_at_ns = 0;
    for (int attempts = 1; attempts <= MAX_ATTEMPTS && attempt.may_retry &&
                           wait_until(sender, GREATER(retry_at_ns, sender->not_before_ns));
         attempts++) {
        error_free(attempt.error);
        attempt = destination_post(&sender->destination, upload);
        note_state(sender, attempt.error);
        retry_at_ns = monotonic_ns() + backoff_ns(attempts);
        if (attempt.may_retry)
            sender->not_before_ns =
                monotonic_ns() + LESSER(attempt.retry_after_ns, LONGEST_WAIT_NS);
        attempt.may_retry &= attempt.retry_after_ns <= LONGEST_WAIT_NS;
    }
    uint64_t failed = attempt.error ? upload->items : LESSER(attempt.refused_items, upload->items);
    sender->failed_items += failed;
    sender->sent_items += upload->items - failed;
    upload_deinit(upload);
    return error_wrap(attempt.error, "cannot send to %s", sender->destination.name);
}

struct error *sender_queue(void *sender, struct upload *upload)
{
    upload_queue_add(&((struct sender *)sender)->queue, upload);
    return NULL;
}

void *sender_run(void *context)
{
    struct sender *sender = context;
    uint64_t told_of = 0;
    for (struct upload upload; blocking_queue_take(&sender->queue, &upload);) {
        /* Each time that the loss has doubled. */
        uint64_t dropped = sender->queue.dropped;
        if (dropped > 2 * told_of)
            sender->notify(sender->context,
                           format_string("warning: the queue for %s is full; %s dropped so far: "
                                         "%" PRIu64,
                                         sender->destination.name, sender->destination.items,
                                         told_of = dropped));
        error_free(sender_send(sender, &upload));
    }
    return NULL;
}

void sender_close(struct sender *sender)
{
    sender->destination.stop_at_ns = monotonic_ns() + sender->destination.timeout_ns;
    blocking_queue_close(&sender->queue);
}

char *sender_summary(const struct sender *sender)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s sent to %s: %" PRIu64, sender->destination.items,
                  sender->destination.name, sender->sent_items);
    if (sender->failed_items)
        buffer_printf(&line, "; failed or refused: %" PRIu64, sender->failed_items);
    if (sender->queue.dropped)
        buffer_printf(&line, "; dropped from a full queue: %" PRIu64, sender->queue.dropped);
    return buffer_release(&line);
}

void sender_deinit(struct sender *sender)
{
    blocking_queue_deinit(&sender->queue);
    destination_deinit(&sender->destination);
}
