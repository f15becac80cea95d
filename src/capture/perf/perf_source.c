#include "capture/perf/perf_source.h"

#include "base/clock.h"
#include "capture/collect/mappings.h"
#include "capture/perf/perf_rings.h"

struct delivery {
    struct perf_converter *converter;
    struct collector *collector;
};

static void convert(void *context, struct cursor record, uint32_t processor)
{
    const struct delivery *delivery = context;
    perf_convert_record(delivery->converter, delivery->collector, record, processor);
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
    collector->mappings_heard_ns = now;
    return late_stacks_read(&collector->late_stacks, &collector->processes, now);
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

void perf_source_deinit(struct perf_source *source)
{
    perf_events_deinit(&source->events);
    perf_converter_deinit(&source->converter);
}
