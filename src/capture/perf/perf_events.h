/* Opens the kernel's CPU-clock events and their rings, one ring for each processor. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"

struct perf_ring {
    int descriptor;
    int processor;
    struct perf_event_mmap_page *control;
    const uint8_t *bytes;
    uint64_t size;
};

struct perf_events {
    struct perf_event_attr attributes;
    VECTOR(struct perf_ring) rings;
    VECTOR(int) descriptors;
};

/* Samples the process, which has one thread and is about to exec, and all that it starts. */
struct error *perf_events_open_for_exec(struct perf_events *events, pid_t pid, int64_t period_ns);
/* Samples a running process from now on. A thread that starts meanwhile may get two events. */
struct error *perf_events_open_for_running(struct perf_events *events, pid_t pid,
                                           int64_t period_ns);
void perf_events_deinit(struct perf_events *events);
