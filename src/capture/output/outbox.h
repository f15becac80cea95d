/*
 * What the recorder's loop has made for the file, until other threads have written it. Nothing here
 * waits but outbox_finish, however slow the disk or the reader of a FIFO is.
 *
 *   chunks of events ──→ namer ──feed──→ a thread of the outbox ──→ writer
 *   batches of samples ──held──→ spooler ─────────────────────────↗
 *
 * A batch can end a piece or the recording, so it is held until the events before it are written.
 */
#pragma once

#include "capture/output/event_namer.h"
#include "capture/output/spooler.h"

struct outbox {
    struct spooler *spooler;
    const struct event_namer *namer; /* which fills the feed; NULL if events are not written */
    struct chunk_feed feed;          /* it is abandoned if a write fails */
    pthread_t thread;
    _Atomic uint64_t chunks_written;
    struct error *error;
    VECTOR(struct held_batch {
        struct batch *batch;
        uint64_t chunks_before;
    }) held;
};

/* The spooler is running. After success, outbox_finish must be called. */
struct error *outbox_start(struct outbox *outbox, struct spooler *spooler,
                           const struct event_namer *namer);
/* Takes the batch, even if the outbox is full, or is zeroed and has not started. */
void outbox_add_batch(struct outbox *outbox, struct batch *batch);
/* Gives the spooler the next batch, if both are ready. */
void outbox_advance(struct outbox *outbox);
bool outbox_has_room_for_batch(const struct outbox *outbox);
/* No more samples should be read for now. */
bool outbox_is_full_of_batches(const struct outbox *outbox);
/* Waits until the events are written and the spooler has every batch. */
struct error *outbox_finish(struct outbox *outbox);
