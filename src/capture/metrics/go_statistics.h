/* Reads a running Go program's statistics from outside, without stopping it. */
#pragma once

#include "capture/go/go_process.h"

/* Running totals, as runtime.ReadMemStats would give them. */
struct go_statistics {
    uint64_t start_time;
    uint64_t allocated_bytes;
    uint64_t allocations;
    uint64_t freed_bytes;
    uint64_t frees;
    uint64_t paused_ns;
    uint32_t collections;
    uint64_t pauses[GO_PAUSES]; /* of collection N, counted from 0, at N % GO_PAUSES */
};

/* Each is false if it cannot be read, which may be only at this moment. */
bool go_read_statistics(const struct go_process *process, struct go_statistics *statistics);
bool go_count_goroutines(const struct go_process *process, uint64_t *count);
