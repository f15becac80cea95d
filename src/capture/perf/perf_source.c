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

void perf_source_deinit(struct perf_source *source)
{
    perf_events_deinit(&source->events);
    perf_converter_deinit(&source->converter);
}
