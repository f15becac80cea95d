/*
 * The one reader of a recording's events. It rebuilds their order from sequence numbers and
 * references alone, checks their structure, and only then compares their times with that order.
 */
#pragma once

#include "base/file.h"
#include "recording/notices.h"
#include "recording/trace_codec.h"

/* Shared by counting references, as a span can outlive the chunk that named it. */
struct trace_name {
    size_t references;
    struct text text;
    uint32_t tag; /* 0, until a visitor keeps something here */
};

/*
 * One stream. It stays in place until the reading ends; its names may change. In Go, so may its
 * goroutine while no call is open, and its thread at any time.
 */
struct trace_thread {
    size_t index; /* from 0, in order of appearance */
    uint32_t pid;
    uint32_t tid;
    uint64_t goroutine; /* or 0 */
    char *name;
    char *process_name;
    const struct trace_call *calls; /* that are open, the outermost first */
    size_t call_count;
};

enum span_ending {
    SPAN_ENDED,
    SPAN_END_LOST,   /* it ended at some time before its `end_ns` */
    SPAN_UNFINISHED, /* its thread or the recording ended first */
    SPAN_UNWOUND,    /* these two only for a call */
    SPAN_SUSPENDED,
};

/* A coroutine's call runs in stretches, each of which closes like a span. */
struct trace_call {
    struct trace_name *name;
    const struct trace_thread *thread;
    uint64_t index; /* from 0, in order of entry */
    uint32_t depth; /* these two at its entry */
    uint32_t tid;
    bool is_inherited; /* from the parent at a fork; it gives a depth, and is no call of its own */
    bool is_earlier;   /* inherited too, from a piece that is not read, so its name is not known */
    bool was_resumed;
    bool is_off_stack; /* it was still suspended at the end */
    int64_t entry_ns;
    char *arguments;   /* these two may be NULL */
    char *callers;     /* a line for each */
    uint64_t sequence; /* these two are of the current stretch */
    int64_t begin_ns;
    uint64_t callees_ns;
    /* These are set when a stretch closes. */
    int64_t end_ns;
    uint64_t running_ns; /* in all of them */
    enum span_ending ending;
    struct text result;
};

struct trace_span {
    struct trace_name *name;
    const struct trace_thread *thread; /* on which it began */
    uint64_t id;                       /* 0 for a scope */
    uint64_t sequence;
    uint64_t request;
    int64_t begin_ns;
    /* Its thread has lost events since it began. If its end never comes, it was among them. */
    bool has_loss;
    int64_t loss_ns;
    /* These are set when it closes. */
    int64_t end_ns;
    enum span_ending ending;
    bool is_nested; /* it closed on its own thread, with nothing open inside it */

    uint64_t enclosing_call; /* one more than its sequence number, or 0 */
    struct trace_span *older;
    struct trace_span *newer;
};

struct trace_event {
    uint32_t kind; /* an enum event_kind, or one that a later release has added */
    const struct trace_thread *thread;
    uint64_t sequence;
    int64_t time_ns;
    struct trace_name *name; /* a span's end has the span's */
    struct text text;
    struct trace_fields fields;
    uint64_t id;                   /* if others can refer to it */
    const struct trace_span *span; /* that it begins, ends or is a note on, if that is known */
    const struct trace_call *call; /* that it begins or resumes */
};

/* What a visitor is given is good until it returns. Any function may be NULL. */
struct trace_visitor {
    /* In recorded order, with repaired times. False stops the reading. */
    bool (*on_event)(void *context, const struct trace_event *event);
    /* Once for each span: after its end, or when it is known to have none. */
    void (*on_span)(void *context, const struct trace_span *span);
    void *context;
    /* Once for each stretch of a call, which is still the last of its thread's calls. */
    void (*on_call)(void *context, const struct trace_call *call);
    /* For what a chunk holds besides events. Its turn may come before that of earlier events. */
    void (*on_chunk)(void *context, const struct chunk *chunk);
    /* From trace_follow, before it waits for more: the events up to that time have passed. */
    void (*on_idle)(void *context, int64_t time_ns);
};

struct trace_findings {
    uint64_t events;
    uint64_t lost;
    uint64_t calls;
    uint64_t threads;
    uint64_t unfinished_spans;
    uint64_t begun_earlier; /* ends whose beginnings are in a piece that is not read */
    int64_t first_ns;
    int64_t last_ns;
    bool has_total_order;
    bool is_complete;
    uint64_t fault_count; /* in the structure */
    struct warnings faults;
    struct notice_set notices;
    char *contradiction; /* the largest, in words; NULL if the times agree with the order */
    uint64_t skew_ns;
    uint64_t moved_events; /* by the repair */
    uint64_t largest_move_ns;
};

void trace_findings_deinit(struct trace_findings *findings);

/* Fills zeroed findings. `visitor` may be NULL. */
struct error *trace_read(const struct input *input, const struct trace_visitor *visitor,
                         struct trace_findings *findings, struct warnings *warnings);
/* For a second reading, whose findings and warnings are known. */
struct error *trace_replay(const struct input *input, const struct trace_visitor *visitor);

/* `take` waits for a chunk, and fills a zeroed one. False ends the reading. */
struct chunk_source {
    bool (*take)(void *context, struct chunk *chunk);
    void *context;
};

/* Reads chunks as they come. Returns the number of calls. */
uint64_t trace_follow(struct chunk_source source, const struct trace_visitor *visitor);

static inline bool trace_event_opens_span(const struct trace_event *event)
{
    return event->span && event->span->thread == event->thread &&
           event->span->sequence == event->sequence;
}

/* As `dwell events` prints it. */
const char *event_kind_name(uint32_t kind);

static inline struct trace_name *trace_name_retain(struct trace_name *name)
{
    name->references++;
    return name;
}

static inline void trace_name_release(struct trace_name *name)
{
    if (name && !--name->references)
        free(name);
}
