/*
 * Reads a thread's Python frames at the very moment of its sample, without stopping or signalling
 * it.
 *
 * Each ring gets a thread of dwell's, pinned to the ring's processor, which the kernel wakes at
 * each sample. A thread that has slept, and asks for a short time slice, preempts the one that is
 * running. So the sampled thread executes nothing until the reader has gone back to sleep:
 *
 *   sampled thread  ======|                        |======
 *   kernel                | sample, wake the reader|
 *   reader                            | read frames|
 *
 * The scheduler may decide otherwise. python/interpreters.h says how that is noticed.
 */
#pragma once

#include "capture/perf/perf_events.h"
#include "capture/python/interpreters.h"

/* Zeroed, it has no readers. */
struct sample_watch {
    VECTOR(struct sample_reader *) readers; /* by processor */
    bool is_woken;
};

/* Has the samples wake the readers while any process runs Python. Starts them if need be. */
void sample_watch_keep_up(struct sample_watch *watch, struct perf_events *events,
                          struct interpreters *interpreters);
/* False if the sample has no reading. Each processor's samples must be asked for in their order. */
bool sample_watch_take(struct sample_watch *watch, uint32_t processor, int64_t time_ns,
                       struct python_reading *reading);
/* Before the rings are unmapped. */
void sample_watch_deinit(struct sample_watch *watch);
