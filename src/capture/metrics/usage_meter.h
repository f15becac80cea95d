/* Adds to what /proc says of another process the figures that depend on earlier readings. */
#pragma once

#include "capture/collect/collector.h"
#include "runtime/figures/process_usage.h"

/* Zeroed, it counts from the process's birth. */
struct usage_meter {
    uint64_t user_ticks_ns; /* as last read */
    uint64_t system_ticks_ns;
    uint64_t user_ns;
    uint64_t system_ns;
    struct map threads; /* tid to the low halves of its two counts of switches */
    int64_t counted_ns; /* when those were last read */
    uint64_t voluntary_switches;
    uint64_t involuntary_switches;
};

/* `usage` is fresh from process_usage_read. */
void usage_meter_complete(struct usage_meter *meter, pid_t pid, struct sleep_witness witness,
                          struct process_usage *usage);
void usage_meter_deinit(struct usage_meter *meter);
