/* What the parts of trace_read share: the window on the file, the order, and the open spans. */
#pragma once

#include "base/min_heap.h"
#include "recording/reader.h"
#include "recording/trace.h"

/* Enough of an event that has passed to compare a later one with it, and to name it. */
struct passed_event {
    const struct trace_thread *thread; /* NULL if there is none */
    struct trace_name *name;
    uint32_t kind;
    uint64_t sequence;
    uint64_t id;
    int64_t stamped_ns;
    int64_t repaired_ns;
};

struct trace_stream {
    struct trace_thread thread;
    uint64_t id;

    /* Kept by trace_window.c. */
    struct trace_run *first_run;
    struct trace_run *last_run;
    uint64_t loaded_sequence; /* that the next run should start with */
    uint64_t loaded_mark;
    uint64_t loaded_gap_count; /* the reader's, at the last run */
    bool has_next;
    bool next_has_fields;
    bool follows_gap;
    uint64_t unwritten; /* how many events before the next the recorder could not write */
    struct trace_start after_gap;
    struct trace_event next;
    struct buffer callers_text; /* that `next` may point at */

    /* Kept by trace_order.c. */
    int64_t earliest_ns; /* to which the next event has to be moved */
    bool is_reference_settled;
    uint64_t passed_mark;
    int64_t passed_mark_ns;
    struct passed_event previous;
    min_heap waiters; /* other streams, by the mark that each waits for */

    /* The newest of each kind that is open. */
    struct trace_span *scopes;
    struct trace_span *spans;
    size_t scope_count;
    VECTOR(struct trace_call) calls;
    char *callers; /* of the next call */
};

typedef VECTOR(struct trace_stream *) stream_vector;

struct trace_reader {
    const struct input *input;
    struct trace_visitor visitor;
    struct trace_findings *findings;
    struct error *error;

    struct chunk_source source; /* in place of the input */
    struct recording_reader chunks;
    uint64_t recording_id;
    bool holds_next_recording; /* the current chunk waits until this recording's events are done */
    bool is_at_end;
    size_t window_size;
    stream_vector streams;
    struct map streams_by_id;
    stream_vector woken; /* have a next event again */

    struct map open_spans; /* by id */
    struct map suspended_calls;
    struct trace_span *spare_spans;
    uint64_t search_steps;
};

void trace_fault(struct trace_reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);
/* `span_end "parse" (seq 7 of thread 1234, worker)`. To free. */
char *trace_describe(const struct passed_event *event);
/* A fault, unless what it began with may be in a piece that is not read. */
void trace_lacks_start(struct trace_reader *reader, const struct trace_event *event,
                       const char *what);
void trace_count_lost(struct trace_reader *reader, uint64_t events);
void trace_fault_at(struct trace_reader *reader, const struct trace_event *event, const char *what);

/* Adds the next chunk to the window. False at the end of the recording. */
bool trace_window_load(struct trace_reader *reader);
/* Moves `stream->next` on. False if the window has no more for it. */
bool trace_window_advance(struct trace_reader *reader, struct trace_stream *stream);
/* False if the file holds no further recording. */
bool trace_window_next_recording(struct trace_reader *reader);
void trace_window_deinit(struct trace_reader *reader);

/* Pairs the stream's next event with its span, and hands it to the visitor. */
bool trace_spans_visit(struct trace_reader *reader, struct trace_stream *stream);
/* Closes those that are still open at the end of a recording. */
void trace_spans_finish(struct trace_reader *reader);

/* For an event of a kind from EVENT_CALL to EVENT_CALLERS. */
void trace_calls_pair(struct trace_reader *reader, struct trace_stream *stream);
void trace_calls_open_earlier(struct trace_reader *reader, struct trace_stream *stream,
                              uint64_t count);
void trace_calls_close(struct trace_reader *reader, struct trace_stream *stream, uint64_t count,
                       int64_t time_ns, enum span_ending ending);
void trace_calls_finish(struct trace_reader *reader, struct trace_stream *const *streams,
                        size_t count);
