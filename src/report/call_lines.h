/* Prints calls as an indented tree, as they pass. One with nothing shown inside is one line. */
#pragma once

#include "recording/trace.h"

struct call_lines {
    struct output *output;
    int64_t min_time_ns;
    bool shows_timestamps;

    bool has_heading;
    VECTOR(struct call_column {
        const struct trace_thread *thread;
        size_t opened; /* how many of its open calls have had their first line */
    }) columns;
};

struct trace_visitor call_lines_visitor(struct call_lines *lines);
void call_lines_deinit(struct call_lines *lines);

/* "return", "unwound", "open" and so on. */
const char *call_ending_name(enum span_ending ending);
