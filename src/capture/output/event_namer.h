/*
 * Passes chunks of events on to a feed, in order. One that holds a root's callers has addresses to
 * name, which may mean loading debug information, so it goes by way of a worker thread. So do all
 * that come while that is busy.
 */
#pragma once

#include "capture/collect/stack_index.h"
#include "capture/collect/worker.h"
#include "recording/chunk_feed.h"

/* Zeroed, it holds nothing. Poll its worker. */
struct event_namer {
    struct worker worker;
    uint64_t held_chunks;
    size_t held_bytes;
};

/* Takes the contents of the chunk and its index, even if it is full. `size` is the chunk's. */
void event_namer_add(struct event_namer *namer, struct chunk_feed *feed, struct chunk *chunk,
                     struct stack_index *index, size_t size);
/* No more events should be read for now. */
bool event_namer_is_full(const struct event_namer *namer);
