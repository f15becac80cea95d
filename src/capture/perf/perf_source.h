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
/*
 * 0 if the rings are to be polled. Otherwise every sample would wake the poller, which would then
 * draw the preempted thread to its processor; so they are drained this often instead.
 */
int64_t perf_source_drain_interval_ns(const struct perf_source *source);
/* Once the events are open: gives each of their `counted` a stream. */
void perf_source_open_streams(struct perf_source *source, struct collector *collector);
/* At the end: records, with no stack, what was counted and not sampled. */
void perf_source_settle_counts(struct perf_source *source, struct collector *collector);
/* Stops sampling. */
void perf_source_close(struct perf_source *source);
void perf_source_deinit(struct perf_source *source);
