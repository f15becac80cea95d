/* Follows the Go runtime of a process, through any exec, and sums up each period. */
#pragma once

#include "capture/go/go_source.h"
#include "capture/metrics/go_statistics.h"
#include "runtime/figures/metric_rates.h"

/* Zeroed, it is ready. */
struct go_meter {
    struct go_statistics *last;
    int64_t first_read_ns; /* if the past was skipped in this period */
    struct go_period {
        bool was_read;
        bool missed_pauses;
        uint64_t allocated_bytes, allocations, freed_bytes, frees;
        struct pause_amounts pauses;
    } period;
};

/*
 * `run` is the process's, or NULL. Call it often: the runtime keeps only its last 256 pauses, and
 * nothing once it has exited.
 */
void go_meter_poll(struct go_meter *meter, const struct go_run *run);
/* Adds the period that began at `begin_ns`, and begins the next. */
void go_meter_end_period(struct go_meter *meter, const struct go_run *run, int64_t begin_ns,
                         struct metric_snapshot *now);
void go_meter_deinit(struct go_meter *meter);
