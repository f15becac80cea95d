/*
 * A period's points wait a moment before they are written. If the process or the recording ends in
 * that moment, its last period is too short for the kernel's clocks to measure, and joins this one.
 */
#pragma once

#include "base/clock.h"
#include "recording/chunk.h"
#include "runtime/figures/metric_rates.h"

#define SLIVER_NS (100 * MILLISECOND)

struct held_period {
    int64_t end_ns;
    int64_t length_ns;
    VECTOR(struct held_point {
        char *name;
        double value;
    }) points; /* none: nothing is held */
};

/* Lengthens what is held, if anything, by the period between the two snapshots. */
void held_period_extend(struct held_period *held, const struct metric_snapshot *before,
                        const struct metric_snapshot *now);
/* Moves what is held to the chunk. `start_ns` is the recording's. */
void held_period_write(struct held_period *held, struct chunk *chunk, uint32_t pid,
                       const char *process_name, int64_t start_ns);
void held_period_deinit(struct held_period *held);
