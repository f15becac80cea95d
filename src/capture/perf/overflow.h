/*
 * A full ring loses the news of mappings, forks and execs along with its samples, and a later
 * sample could then be named after code that is gone. The kernel's record of a loss is no help: it
 * comes late, perhaps after other rings' samples of the new code, and does not say what was lost.
 *
 * So this watches how full the rings have been. From the record that filled one, every process's
 * code is in doubt, and its samples are dropped until its mappings have been read from /proc.
 */
#pragma once

#include "capture/collect/collector.h"
#include "capture/perf/perf_events.h"

/* Zeroed, it is ready. */
struct overflow_watch {
    VECTOR(struct ring_level {
        uint64_t tail;    /* at the last look */
        uint64_t full_at; /* the position past which news may be missing, or 0 */
        int64_t full_until_ns;
    }) levels; /* by processor */
    /* The last time in which news may have been lost. Both are 0 if there has been none. */
    int64_t deaf_from_ns;
    int64_t deaf_until_ns;
};

/* Call it for each record, after it has been used and before the ring's tail moves past it. */
void overflow_look(struct overflow_watch *watch, struct collector *collector,
                   const struct perf_ring *ring, size_t record_size, int64_t time_ns);
/* Whether the kernel's view of the process is right for a sample of that time. */
bool overflow_knows_code(const struct overflow_watch *watch, struct collector *collector,
                         struct process *process, int64_t time_ns);
/* For when all records up to that time have been read. Reads the mappings of some in doubt. */
void overflow_recover(const struct overflow_watch *watch, struct collector *collector,
                      int64_t heard_ns);
void overflow_watch_deinit(struct overflow_watch *watch);
