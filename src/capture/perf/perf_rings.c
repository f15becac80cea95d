#include "capture/perf/perf_rings.h"

#include "capture/perf/perf_sample.h"

/* Records are made of whole words, so a word never wraps around the ring. */
static uint64_t word_at(const struct perf_ring *ring, uint64_t position)
{
    return *(const uint64_t *)(ring->bytes + position % ring->size);
}

static struct perf_event_header header_at(const struct perf_ring *ring, uint64_t position)
{
    return *(const struct perf_event_header *)(ring->bytes + position % ring->size);
}

/* The time of the ring's next record, or INT64_MAX if it is empty. */
static int64_t next_time(const struct perf_ring *ring)
{
    uint64_t tail = ring->control->data_tail;
    if (tail == __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE))
        return INT64_MAX;
    return (int64_t)word_at(ring, tail + perf_record_time_offset(header_at(ring, tail)));
}

static struct cursor record_at(const struct perf_ring *ring, uint64_t tail,
                               struct buffer *unwrapped)
{
    size_t size = header_at(ring, tail).size;
    size_t to_end = ring->size - tail % ring->size;
    const void *record = ring->bytes + tail % ring->size;
    if (size <= to_end)
        return cursor_over(record, size);
    unwrapped->count = 0;
    buffer_add(unwrapped, record, to_end);
    buffer_add(unwrapped, ring->bytes, size - to_end);
    return cursor_over(unwrapped->items, size);
}

void perf_rings_read(const struct perf_events *events, int64_t until_ns, perf_record_taker *take,
                     void *context)
{
    AUTO_BUFFER struct buffer unwrapped = {0};
    for (;;) {
        const struct perf_ring *earliest = NULL;
        int64_t earliest_time = until_ns;
        vector_each (ring, &events->rings) {
            int64_t time = next_time(ring);
            if (time < earliest_time) {
                earliest = ring;
                earliest_time = time;
            }
        }
        if (!earliest)
            return;
        struct cursor record = record_at(earliest, earliest->control->data_tail, &unwrapped);
        take(context, record, earliest);
        __atomic_store_n(&earliest->control->data_tail,
                         earliest->control->data_tail + cursor_left(&record), __ATOMIC_RELEASE);
    }
}

struct cursor perf_ring_peek_newest_sample(const struct perf_ring *ring, uint64_t *position,
                                           struct buffer *unwrapped)
{
    uint64_t tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t newest = head;
    for (uint64_t at = GREATER(*position, tail), size; at < head; at += size) {
        struct perf_event_header header = header_at(ring, at);
        newest = header.type == PERF_RECORD_SAMPLE ? at : newest;
        /* It is nonsense only if the ring has come round while this thread had no processor. */
        size = header.size && header.size % sizeof(uint64_t) == 0 ? header.size : ring->size;
    }
    *position = head;
    return newest < head ? record_at(ring, newest, unwrapped) : cursor_over(NULL, 0);
}

uint64_t perf_rings_most_unread(const struct perf_events *events)
{
    uint64_t most = 0;
    vector_each (ring, &events->rings) {
        uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        most = GREATER(most, head - ring->control->data_tail);
    }
    return most;
}
