/* The perf sampler: turns the kernel's records into processes, mappings and samples. */
#pragma once

#include "capture/collect/collector.h"
#include "capture/perf/perf_events.h"

/* Zeroed, it has no rings and yields nothing. */
struct perf_source {
    struct perf_events events;
    bool may_repeat;         /* a thread may have two events */
    struct map first_events; /* (thread, processor) to the one event that counts */
    struct buffer unwrapped;
};

/* Delivers the records up to this moment, in order of time. */
/* True if it should be called again soon. */
bool perf_source_drain(struct perf_source *source, struct collector *collector);
void perf_source_deinit(struct perf_source *source);
