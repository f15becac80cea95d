/*
 * The line with which `perf script` begins a sample. -F chooses among these, in this order:
 *
 *   COMMAND PID/TID [CPU] MODE DATE TIME: PERIOD EVENT: whatever the event has   ADDRESS SYMBOL
 * (BINARY)
 *
 * The last three are the leaf, and are there only if no stack follows.
 */
#pragma once

#include "base/scan.h"

/* Each is empty if the line lacks it. */
struct perf_header {
    struct text command;
    struct text pid;
    struct text tid;
    struct text time;
    struct text period;
    struct text event;
    struct text leaf;
    bool has_aligned_leaf; /* its address has the width that perf gives it */
};

/* Any line can be taken for a command's name, so the caller judges whether it is a header. */
struct perf_header perf_header_read(const struct lines *lines);
/* Whether the line is indented and starts with an address, as a frame of a stack does. */
bool perf_line_is_frame(const struct lines *lines);
/* A record that is no sample, as --show-task-events and the like print it. */
bool perf_line_is_side_band(struct text line);
