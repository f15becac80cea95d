#include "capture/output/outbox.h"

#include <errno.h>

enum {
    /* One is held for a moment at every flush, behind the events of that flush. */
    FULL_BATCHES = 2
};

static void *write_events(void *context)
{
    struct outbox *outbox = context;
    for (struct chunk chunk; !outbox->error && chunk_feed_take(&outbox->feed, &chunk);) {
        outbox->error = recording_writer_append(outbox->spooler->writer, &chunk);
        outbox->chunks_written += !outbox->error;
        chunk_deinit(&chunk);
    }
    chunk_feed_abandon(&outbox->feed);
    return NULL;
}

struct error *outbox_start(struct outbox *outbox, struct spooler *spooler,
                           const struct event_namer *namer)
{
    *outbox = (struct outbox){.spooler = spooler, .namer = namer, .held = outbox->held};
    chunk_feed_init(&outbox->feed);
    errno = pthread_create(&outbox->thread, NULL, write_events, outbox);
    return errno ? error_from_errno("cannot start a thread") : NULL;
}

void outbox_add_batch(struct outbox *outbox, struct batch *batch)
{
    uint64_t chunks = outbox->feed.queue.added + (outbox->namer ? outbox->namer->held_chunks : 0);
    vector_push(&outbox->held, {.batch = batch, .chunks_before = chunks});
    outbox_advance(outbox);
}

void outbox_advance(struct outbox *outbox)
{
    struct held_batch *first = outbox->held.items;
    if (!outbox->spooler || !outbox->held.count || outbox->chunks_written < first->chunks_before ||
        !spooler_has_room(outbox->spooler))
        return;
    spooler_submit(outbox->spooler, first->batch);
    memmove(first, first + 1, --outbox->held.count * sizeof *first);
}

bool outbox_has_room_for_batch(const struct outbox *outbox)
{
    return !outbox->held.count && spooler_has_room(outbox->spooler);
}

bool outbox_is_full_of_batches(const struct outbox *outbox)
{
    return outbox->held.count >= FULL_BATCHES;
}

struct error *outbox_finish(struct outbox *outbox)
{
    chunk_feed_close(&outbox->feed);
    pthread_join(outbox->thread, NULL);
    vector_each (held, &outbox->held) {
        /* With events missing, the file must not look complete. */
        held->batch->chunk.is_last &= !outbox->error;
        spooler_submit(outbox->spooler, held->batch);
    }
    vector_free(&outbox->held);
    return TAKE(outbox->error);
}
