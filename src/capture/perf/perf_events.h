/* Opens the kernel's events of one kind and their rings, one ring for each online processor. */
#pragma once

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/types.h>

#include "base/map.h"
#include "capture/perf/event_names.h"

struct perf_ring {
    int descriptor;
    int processor;
    struct perf_event_mmap_page *control;
    const uint8_t *bytes;
    uint64_t size;
};

struct perf_events {
    struct perf_event_attr attributes;
    /* Set these two before opening. Their samples go to the same rings. */
    const struct counted_event *counted;
    size_t counted_count;
    struct map counted_by_id;         /* an event's id to its index in `counted` */
    struct map counted_by_descriptor; /* likewise */
    u64_vector closed_counts;         /* of each, in the descriptors that have been closed */
    VECTOR(struct perf_ring) rings;
    VECTOR(int) descriptors;
    struct map
        wakers; /* a descriptor to a pair: the thread that it wakes, or 0, and its processor */
    size_t own_descriptors; /* the first few may be of events that only hold the rings */
    size_t count_when_tidied;
    bool lacks_descriptors;
};

/* CPU samples with stacks, and the records that are needed to unwind them. 0 takes only those. */
struct perf_event_attr perf_cpu_attributes(int64_t period_ns);
/* No samples, but a record of each context switch, and of each thread's start, name and end. */
struct perf_event_attr perf_switch_attributes(void);
/* Only the records of starts, execs and ends, each of which wakes the reader. */
struct perf_event_attr perf_task_attributes(void);

/* Samples the process, which has one thread and is about to exec, and all that it starts. */
struct error *perf_events_open_for_exec(struct perf_events *events, pid_t pid,
                                        struct perf_event_attr attributes);
/* Opens rings that running processes can be added to. */
struct error *perf_events_open_rings(struct perf_events *events, struct perf_event_attr attributes);
/* Samples it from now on. A thread that starts meanwhile may get two events. */
struct error *perf_events_add_process(struct perf_events *events, pid_t pid);
/* Only that thread, and what it starts. */
struct error *perf_events_add_thread(struct perf_events *events, pid_t pid, pid_t tid);
/* How often one of `counted` has happened, sampled or not. */
uint64_t perf_events_count(const struct perf_events *events, size_t counted);
/* It reaches the threads and processes that have inherited the events too. */
void perf_events_enable(struct perf_events *events, bool is_on);

/* It is ignored by default, so one that goes astray does nothing. */
#define PERF_WAKEUP_SIGNAL SIGURG

/* One of our threads, or 0. */
typedef pid_t processor_reader(const void *context, uint32_t processor);

/* Has each sample send that signal to its processor's reader. With no function, none does. */
void perf_events_wake_at_samples(struct perf_events *events, processor_reader *reader_of,
                                 const void *context);
void perf_events_deinit(struct perf_events *events);
