/* Opens the kernel's events of one kind and their rings, one ring for each processor. */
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
    size_t own_descriptors; /* the first few may be of events that only hold the rings */
};

/* CPU samples with stacks, and the records that are needed to unwind them. */
struct perf_event_attr perf_cpu_attributes(int64_t period_ns);
/* No samples, but a record of each context switch, and of each thread's start, name and end. */
struct perf_event_attr perf_switch_attributes(void);

/* Samples the process, which has one thread and is about to exec, and all that it starts. */
struct error *perf_events_open_for_exec(struct perf_events *events, pid_t pid,
                                        struct perf_event_attr attributes);
/* Samples a running process from now on. A thread that starts meanwhile may get two events. */
struct error *perf_events_open_for_running(struct perf_events *events, pid_t pid,
                                           struct perf_event_attr attributes);
/* Only those of its threads, and what they start. */
struct error *perf_events_open_for_threads(struct perf_events *events, pid_t pid,
                                           const u32_vector *tids,
                                           struct perf_event_attr attributes);
/* It reaches the threads and processes that have inherited the events too. */
void perf_events_enable(const struct perf_events *events, bool is_on);
void perf_events_deinit(struct perf_events *events);
