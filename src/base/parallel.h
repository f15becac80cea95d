#pragma once

#include <stddef.h>

enum {
    MAX_PARALLEL = 128
};

/* How many processors this process may use: at least 1. */
size_t processor_count(void);
/*
 * Calls `work` once for each part, side by side, and waits for them all. A part that can get no
 * thread runs after the others. `part_count` is at most MAX_PARALLEL.
 */
void run_in_parallel(size_t part_count, void (*work)(void *context, size_t part), void *context);
