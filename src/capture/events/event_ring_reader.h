/* The memory of one thread's ring of events: following its growth, and giving it back. */
#pragma once

#include "capture/events/event_stream.h"
#include "capture/session/shared_pool.h"

struct event_ring_state {
    struct event_stream stream;
    bool has_ended;
    uint64_t released;
    int64_t released_at_ns;
};

/* For an extent of EXTENT_EVENTS that is held. */
NEVER_NULL struct event_ring_state *event_ring_create(const struct shared_pool *pool,
                                                      uint32_t extent);
/* Sets how far the stream may be read. False, and no further, if the header cannot be true. */
bool event_ring_find_end(struct event_ring_state *ring, struct shared_pool *pool,
                         uint64_t largest_size);
/* Lets the writer use the words that have been read again. */
void event_ring_release(struct event_ring_state *ring, const struct shared_pool *pool);
/* Only once its writer has stopped for good. */
void event_ring_free_extents(const struct event_ring_state *ring, struct shared_pool *pool);
void event_ring_destroy(struct event_ring_state *ring);
