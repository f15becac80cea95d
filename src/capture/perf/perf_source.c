#include "capture/perf/perf_source.h"

#include "base/clock.h"
#include "capture/collect/mappings.h"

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

static void deliver_next(struct perf_source *source, struct collector *collector,
                         const struct perf_ring *ring)
{
    uint64_t tail = ring->control->data_tail;
    size_t size = header_at(ring, tail).size;
    size_t to_end = ring->size - tail % ring->size;
    const void *record = ring->bytes + tail % ring->size;
    if (size > to_end) {
        source->unwrapped.count = 0;
        buffer_add(&source->unwrapped, record, to_end);
        buffer_add(&source->unwrapped, ring->bytes, size - to_end);
        record = source->unwrapped.items;
    }
    perf_convert_record(&source->converter, collector, cursor_over(record, size),
                        (uint32_t)ring->processor);
    __atomic_store_n(&ring->control->data_tail, tail + size, __ATOMIC_RELEASE);
}

bool perf_source_drain(struct perf_source *source, struct collector *collector)
{
    /*
     * A mapping is announced before its code runs. So whatever a record from before this moment
     * depends on is in some ring by now, whichever processor wrote it.
     */
    int64_t now = monotonic_ns();
    collector_forget_overwritten(collector);
    for (;;) {
        const struct perf_ring *earliest = NULL;
        int64_t earliest_time = now;
        vector_each (ring, &source->events.rings) {
            int64_t time = next_time(ring);
            if (time < earliest_time) {
                earliest = ring;
                earliest_time = time;
            }
        }
        if (!earliest)
            break;
        deliver_next(source, collector, earliest);
    }
    return late_stacks_read(&collector->late_stacks, &collector->processes);
}

void perf_source_deinit(struct perf_source *source)
{
    perf_events_deinit(&source->events);
    perf_converter_deinit(&source->converter);
    buffer_deinit(&source->unwrapped);
}
