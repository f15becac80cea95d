/* A recording's spans, calls, requests, samples, waits and metrics, laid out in time for drawing.
 */
#pragma once

#include "recording/trace.h"
#include "timeline/activity.h"
#include "timeline/metric_series.h"

/* Far from any real time, and from overflow. */
#define TIMELINE_REACH_NS (INT64_C(1) << 60)

enum {
    MAX_ROWS = 1024
};

enum slice_kind {
    SLICE_SPAN,
    SLICE_CALL,
    SLICE_REQUEST, /* a stretch in which it was its thread's current one */
    SLICE_SAMPLE,  /* named by the symbol of its leaf */
    SLICE_MARK,    /* a note or an instant */
    SLICE_LOST,
    SLICE_WAIT, /* its name begins with its kind */
    SLICE_RUNNING,
};

struct slice {
    int64_t begin_ns;
    int64_t end_ns;
    string_id name;
    uint32_t request : 28; /* one more than its index, or 0 */
    uint32_t kind : 3;
    uint32_t is_cut : 1; /* its end was lost, or is not in the recording */
};

/* In order, and none overlaps another. */
typedef VECTOR(struct slice) slice_vector;

enum fixed_row {
    ROW_STATES,
    ROW_SAMPLES,
    ROW_REQUESTS,
    ROW_MARKS,
    ROW_LOST,
    FIXED_ROWS
};

/* A thread, or a goroutine. The first track has no pid, and holds the processes. */
struct track {
    uint32_t pid;
    uint32_t tid;
    uint64_t goroutine;
    string_id name;
    string_id function; /* that a traced goroutine began with, or 0 */
    int64_t first_ns;
    int64_t last_ns;
    VECTOR(slice_vector) rows; /* the fixed ones, and then spans and calls by depth */
    size_t first_free_row;
};

struct flow_end {
    int64_t time_ns;
    uint32_t track;
};

struct flow_arrow {
    struct flow_end from;
    struct flow_end to;
};

struct timed_request {
    uint64_t id;
    int64_t begin_ns;
    int64_t duration_ns;
    string_id name;
    uint32_t pid;
    bool is_finished;
    bool ends_at_loss; /* its thread lost events, and nothing was heard of it afterwards */
};

typedef VECTOR(struct timed_request) timed_request_vector;

struct timeline {
    struct string_table names;
    VECTOR(struct track) tracks;
    VECTOR(struct flow_arrow) flows_by_start;
    VECTOR(struct flow_arrow) flows_by_end;
    timed_request_vector requests;
    bool takes_roots;           /* for requests, as it has no others */
    struct map request_numbers; /* an id to one more than its index */
    struct metric_history metrics;
    struct activity activity;
    int64_t first_ns;
    int64_t last_ns;
    uint64_t too_deep; /* spans and calls that found no row */
    struct trace_findings findings;
    struct warnings warnings;
};

/* Times that contradict the order are repaired; see the findings. Deinitialise on failure too. */
struct error *timeline_init(struct timeline *timeline, const struct input *recording);
void timeline_deinit(struct timeline *timeline);

/* Where the slices that reach to that time, or past it, begin. */
static inline size_t slices_from(const slice_vector *row, int64_t time_ns)
{
    return vector_upper_bound(row, end_ns, time_ns - 1);
}
