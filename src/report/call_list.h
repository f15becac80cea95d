/*
 * Calls as JSON, in order of entry. A call's line needs its end, so later ones queue behind it. A
 * first reading notes the ends of the calls that would hold up too many, which keeps the queue
 * short.
 */
#pragma once

#include "base/map.h"
#include "recording/trace.h"

struct call_list {
    struct output *output;
    int64_t min_time_ns;
    uint64_t entered;
    uint64_t written;
    struct map long_calls; /* by index, to the line */
    struct buffer *queue;
};

/* For the first reading. */
void call_list_note_entry(struct call_list *list, const struct trace_event *event);
void call_list_note_end(struct call_list *list, const struct trace_call *call);
/* For the second. */
struct trace_visitor call_list_visitor(struct call_list *list);
void call_list_deinit(struct call_list *list);
