/* Gathers each request's spans and notes from a recording's events. */
#pragma once

#include "base/map.h"
#include "recording/trace.h"
#include "runtime/figures/timings.h"

enum {
    MAX_REQUEST_ENTRIES = 1 << 22 /* spans, and notes. Further ones are counted as dropped */
};

/* A time in which a thread or a goroutine worked for a request. */
struct tenure {
    int64_t begin_ns;
    int64_t end_ns; /* INT64_MAX if it lasted to the request's end */
    uint32_t pid;
    uint32_t tid;
    uint64_t goroutine; /* or 0 */
    uint32_t part;
};

typedef VECTOR(struct tenure) tenure_vector;

struct recorded_request {
    uint64_t id;
    uint64_t parent; /* or 0 */
    const char *name;
    uint32_t pid;
    uint32_t tid;
    int64_t begin_ns;
    int64_t duration_ns;
    bool is_finished;    /* its end is in the recording */
    bool may_lack_spans; /* its process lost events while it was open */

    tenure_vector tenures;
    struct map open_tenures; /* by thread: one more than an index among them */
    uint64_t losses_before;
    bool has_loss; /* its thread lost events, and nothing was heard of it after `loss_ns` */
    int64_t loss_ns;
    VECTOR(dwell_timed_span) spans;
    VECTOR(const struct trace_span *) unclosed; /* for each of `spans`, or NULL */
    VECTOR(struct lost_end {
        int64_t time_ns; /* since the request began */
        uint32_t part;
        size_t span;
    }) lost_ends;
    VECTOR(struct note_sketch) notes;
    struct map span_indexes; /* by id */
    struct map parts;        /* by thread: the part that it is doing, and its open spans */
    uint32_t part_count;
    uint64_t dropped_spans;
    uint64_t dropped_notes;
    struct arena text;
};

struct request_reader {
    /* Is given each request when it ends. False stops the reading. */
    bool (*on_request)(void *context, const struct recorded_request *request);
    void *context;
    const struct map *wanted; /* the ids of the only ones to gather, or NULL for all */
    /* Each outermost call is a request, and the calls below it are its spans. */
    bool takes_roots;
    struct map open;     /* by id */
    struct map losses;   /* by pid */
    struct map current;  /* by thread: the id of the request that it is in */
    struct map serving;  /* likewise, but a thread that has joined one is in it too */
    uint64_t late_spans; /* that began after their request had ended */
    int64_t last_ns;
};

struct trace_visitor request_reader_visitor(struct request_reader *reader);
/* Hands over those that never ended, and leaves it empty. */
void request_reader_finish(struct request_reader *reader);
/* Reads a recording that has been read before, and finishes. */
struct error *request_reader_replay(struct request_reader *reader, const struct input *input);
/* To free. */
NEVER_NULL dwell_timings *recorded_request_timings(const struct recorded_request *request);
