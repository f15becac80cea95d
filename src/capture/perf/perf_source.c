#include "capture/perf/perf_source.h"

#include "base/clock.h"
#include "capture/collect/mappings.h"
#include "capture/perf/perf_rings.h"

enum {
    RING_SHARE = 4 /* a ring is drained when one part in this many may be full */
};

struct delivery {
    struct perf_converter *converter;
    struct collector *collector;
};

static void convert(void *context, struct cursor record, const struct perf_ring *ring)
{
    const struct delivery *delivery = context;
    perf_convert_record(delivery->converter, delivery->collector, record, ring);
}

bool perf_source_drain(struct perf_source *source, struct collector *collector)
{
    /*
     * A mapping is announced before its code runs. So whatever a record from before this moment
     * depends on is in some ring by now, whichever processor wrote it.
     */
    int64_t now = monotonic_ns();
    collector_forget_overwritten(collector);
    struct delivery delivery = {.converter = &source->converter, .collector = collector};
    perf_rings_read(&source->events, now, convert, &delivery);
    /* What was dropped for an overflow is quickly read, and recovery need not wait a round. */
    if (source->converter.overflow.deaf_until_ns >= now) {
        now = monotonic_ns();
        perf_rings_read(&source->events, now, convert, &delivery);
    }
    overflow_recover(&source->converter.overflow, collector, now);
    collector->mappings_heard_ns = now;
    if (source->events.attributes.sample_period || source->events.counted_count)
        sample_watch_keep_up(&source->converter.watch, &source->events,
                             &collector->runtimes->python);
    return late_stacks_read(&collector->late_stacks, &collector->processes, now);
}

int64_t perf_source_drain_interval_ns(const struct perf_source *source)
{
    const struct perf_events *events = &source->events;
    /* Nothing says how often other events happen. */
    if (!source->converter.watch.is_woken || events->counted_count || !events->rings.count)
        return 0;
    uint64_t samples = events->rings.items->size / events->attributes.sample_stack_user;
    return (int64_t)(events->attributes.sample_period * samples / RING_SHARE);
}

void perf_source_open_streams(struct perf_source *source, struct collector *collector)
{
    source->converter.counted_by_id = &source->events.counted_by_id;
    for (size_t i = 0; i < source->events.counted_count; i++) {
        const struct counted_event *event = &source->events.counted[i];
        vector_push(&source->converter.streams,
                    collector_open_stream(collector,
                                          (struct sample_stream){.type = counted_event_type(event),
                                                                 .period = (int64_t)event->period,
                                                                 .sampler = "perf"}));
    }
}

void perf_source_settle_counts(struct perf_source *source, struct collector *collector)
{
    for (size_t i = 0; i < source->converter.streams.count; i++) {
        const struct sample_stream *stream = source->converter.streams.items[i];
        int64_t missing = (int64_t)perf_events_count(&source->events, i) / stream->period -
                          sample_stream_total(stream);
        if (missing > 0)
            collector_add_stackless(collector, stream,
                                    (struct thread_identity){.name = "", .process_name = ""},
                                    MARKER_UNSAMPLED, (uint64_t)LESSER(missing, UINT32_MAX));
    }
}

void perf_source_close(struct perf_source *source)
{
    sample_watch_deinit(&source->converter.watch);
    perf_events_deinit(&source->events);
}

void perf_source_deinit(struct perf_source *source)
{
    perf_source_close(source);
    perf_converter_deinit(&source->converter);
}
