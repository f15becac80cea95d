/* Reads perf maps, in which each line is "START SIZE NAME", with the numbers in hexadecimal. */
#pragma once

#include "capture/jit/code_history.h"

enum {
    LONGEST_MAP_LINE = 1 << 16 /* a longer name is cut short */
};

/* Adds the whole lines, passes over any that make no sense, and returns how much it has used. */
size_t perf_map_read(struct code_history *history, struct text bytes, struct time_bracket came);
/* For a map that lists all the code that there is now, as the JVM's does. */
void perf_map_read_snapshot(struct code_history *history, struct text bytes,
                            struct time_bracket came);
