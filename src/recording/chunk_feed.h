/*
 * Passes chunks from the recorder to a thread that may be held up for any time. Adding never waits.
 * The recorder bounds the memory by reading no more events while the feed is full.
 */
#pragma once

#include "base/blocking_queue.h"
#include "recording/chunk.h"

struct chunk_feed {
    struct blocking_queue queue;
    atomic_bool is_abandoned;
};

void chunk_feed_init(struct chunk_feed *feed);
/* Takes the chunk's contents, even if the feed is full. */
void chunk_feed_add(struct chunk_feed *feed, struct chunk *chunk);
bool chunk_feed_is_full(const struct chunk_feed *feed);
/* Waits for one, and fills a zeroed chunk. False once the feed is closed and empty. */
bool chunk_feed_take(struct chunk_feed *feed, struct chunk *chunk);
void chunk_feed_close(struct chunk_feed *feed);
/* For a taker that wants no more: sets `is_abandoned`, and discards chunks until the close. */
void chunk_feed_abandon(struct chunk_feed *feed);
