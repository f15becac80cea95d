/* The perf sampler: gives the collector what the kernel's CPU-clock events have recorded. */
#pragma once

#include "capture/perf/perf_events.h"
#include "capture/perf/perf_records.h"

/* Zeroed, it has no rings and yields nothing. */
struct perf_source {
    struct perf_events events;
    struct perf_converter converter;
};

/* Delivers the records up to this moment. True if it should be called again soon. */
bool perf_source_drain(struct perf_source *source, struct collector *collector);
void perf_source_deinit(struct perf_source *source);
