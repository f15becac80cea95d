/* Follows the Go runtime of a process, through any exec, and sums up each period. */
#pragma once

#include "capture/collect/collector.h"
#include "capture/metrics/go_statistics.h"
#include "runtime/figures/metric_rates.h"

/* The programs that processes run. Each is looked into once, on a thread of its own. */
struct go_programs {
    struct collector *collector;
    VECTOR(struct go_binary *) binaries;
};

/* Zeroed, it counts from the process's birth. */
struct go_meter {
    bool skips_the_past; /* set it for a process that was running before the recording */
    struct stat identity;
    struct go_binary *binary; /* NULL if it is not known to be Go */
    struct go_process process;
    struct go_statistics *last;
    int64_t first_read_ns; /* if the past was skipped in this period */
    struct go_period {
        bool was_read;
        bool missed_pauses;
        uint64_t allocated_bytes, allocations, freed_bytes, frees;
        struct pause_amounts pauses;
    } period;
};

/* Looks at which program the process runs. */
void go_meter_identify(struct go_meter *meter, struct go_programs *programs, pid_t pid);
/* Call it often: the runtime keeps only its last 256 pauses, and nothing once it has exited. */
void go_meter_poll(struct go_meter *meter, struct go_programs *programs, pid_t pid);
/* Adds the period that began at `begin_ns`, and begins the next. */
void go_meter_end_period(struct go_meter *meter, int64_t begin_ns, struct metric_snapshot *now);
void go_meter_deinit(struct go_meter *meter);
/* Waits until all have been looked into, so that the user hears of any that cannot be read. */
void go_programs_await(struct go_programs *programs);
void go_programs_deinit(struct go_programs *programs);
