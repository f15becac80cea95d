#include "capture/events/event_ring_reader.h"

#include "base/clock.h"

enum {
    /* A generation is given back to its writer in this many parts, of at least a page. */
    RING_PARTS = 64,
};

/* A thread that takes longer over a part will not need its memory soon, so that is freed. */
#define SLOW_PART_NS (100 * MILLISECOND)

static struct held_generation generation_in(const struct shared_pool *pool, uint32_t extent,
                                            uint64_t start)
{
    return (struct held_generation){
        .start = start,
        .mask = shared_pool_capacity(pool, extent) / sizeof(uint64_t) - 1,
        .words =
            (const uint64_t *)shared_pool_header(pool, extent) + EXTENT_HEADER / sizeof(uint64_t),
        .extent = extent,
    };
}

struct event_ring_state *event_ring_create(const struct shared_pool *pool, uint32_t extent)
{
    struct event_ring_state *ring = must_calloc(1, sizeof *ring);
    ring->stream.header = shared_pool_header(pool, extent);
    ring->stream.generations[0] = generation_in(pool, extent, 0);
    ring->stream.pid = (pid_t)extent_pid(pool->extents.items[extent].claim);
    return ring;
}

static bool follow_growth(struct event_stream *stream, struct shared_pool *pool)
{
    uint32_t growths = stream->header->growths;
    while (stream->growths < growths && growths < MAX_RING_GENERATIONS) {
        struct ring_generation next = stream->header->later[stream->growths];
        if (next.start < GREATER(stream->position, stream->generations[stream->growths].start) ||
            next.start % WORDS_IN_PAGE ||
            !shared_pool_hold(pool, next.extent, EXTENT_MORE_EVENTS, (uint32_t)stream->pid))
            break;
        stream->generations[++stream->growths] = generation_in(pool, next.extent, next.start);
    }
    return stream->growths == growths;
}

bool event_ring_find_end(struct event_ring_state *ring, struct shared_pool *pool,
                         uint64_t largest_size)
{
    struct event_stream *stream = &ring->stream;
    ring->has_ended |= shared_pool_is_closed(pool, stream->generations[0].extent);
    uint64_t prepared = stream->header->prepared;
    bool is_sound = follow_growth(stream, pool) && prepared >= stream->position &&
                    prepared <= ring->released + largest_size / sizeof(uint64_t);
    stream->end = is_sound ? prepared : stream->position;
    return is_sound;
}

void event_ring_release(struct event_ring_state *ring, const struct shared_pool *pool)
{
    const struct event_stream *stream = &ring->stream;
    for (;;) {
        const struct held_generation *generation =
            event_stream_generation_at(stream, ring->released);
        uint64_t words = generation->mask + 1;
        uint64_t end = event_stream_generation_end(stream, generation);
        uint64_t part = GREATER(words / RING_PARTS, WORDS_IN_PAGE);
        uint64_t part_end = ring->released / part * part + part;
        /* A late swap in the first generation may expect position 0, which a freed page holds. */
        bool may_discard = generation != stream->generations;
        if (stream->position >= end) {
            if (may_discard)
                shared_pool_discard(pool, generation->extent, 0, words * sizeof(uint64_t));
            ring->released = end;
            continue;
        }
        if (stream->position < part_end + LESSER(longest_event_in(words), MAX_EVENT_WORDS))
            break;
        int64_t now = monotonic_ns();
        if (may_discard && now - ring->released_at_ns > SLOW_PART_NS)
            shared_pool_discard(pool, generation->extent,
                                (ring->released & generation->mask) * sizeof(uint64_t),
                                (part_end - ring->released) * sizeof(uint64_t));
        ring->released_at_ns = now;
        ring->released = part_end;
    }
    if (stream->header->released != ring->released)
        stream->header->released = ring->released;
}

void event_ring_free_extents(const struct event_ring_state *ring, struct shared_pool *pool)
{
    for (uint32_t i = 0; i <= ring->stream.growths; i++)
        shared_pool_free(pool, ring->stream.generations[i].extent);
}

void event_ring_destroy(struct event_ring_state *ring)
{
    chunk_trace_deinit(&ring->stream.trace);
    span_labels_deinit(&ring->stream.labels);
    buffer_deinit(&ring->stream.values);
    vector_free(&ring->stream.requests.frames);
    free(ring);
}
