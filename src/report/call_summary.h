/* Calls by function: how many, and how long. */
#pragma once

#include "base/map.h"
#include "recording/trace.h"

/* The calls whose durations agree in their first ten bits, which is to a part in 500. */
struct duration_bucket {
    uint64_t longest_ns;
    uint64_t count;
};

struct call_summary {
    struct string_table names;
    VECTOR(struct function_total {
        struct text name;
        uint64_t count;
        uint64_t total_ns;
        uint64_t self_ns;
        VECTOR(struct duration_bucket) durations;
    }) totals;          /* by the name's id */
    struct map running; /* a thread and a name, to how many such calls are open */
    struct map bucket_places;
};

void call_summary_open(struct call_summary *summary, const struct trace_call *call);
void call_summary_close(struct call_summary *summary, const struct trace_call *call);
/* Those that took at least that long, the longest first. Afterwards it can only be freed. */
void call_summary_write(struct call_summary *summary, int64_t min_time_ns, bool as_json,
                        struct buffer *out);
void call_summary_deinit(struct call_summary *summary);
