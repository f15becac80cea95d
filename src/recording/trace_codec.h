/* The events of a chunk_trace, to and from its three columns. */
#pragma once

#include "recording/chunk.h"
#include "wire/event_kinds.h"

/* A field that is 0 is not stored. */
struct trace_fields {
    uint64_t order;
    uint64_t mark;
    uint64_t reference;
    uint64_t request;
    uint64_t number;
    uint64_t text; /* a string of the chunk */
    uint64_t depth;
    uint64_t thread;
    uint64_t stack; /* of the chunk */
};

/* What the next event's numbers are relative to. Zeroed at the start of each chunk_trace. */
struct trace_base {
    int64_t time_ns;
    uint64_t order;
    uint64_t mark;
    uint64_t request;
};

/* Which of enum trace_field it has. */
uint32_t trace_fields_present(const struct trace_fields *fields);
void trace_encode_fields(struct chunk_trace *trace, struct trace_base *base,
                         const struct trace_fields *fields);
void trace_decode_fields(struct cursor *column, uint64_t stream, uint32_t present,
                         struct trace_base *base, struct trace_fields *fields);

static inline void trace_encode_event(struct chunk_trace *trace, struct trace_base *base,
                                      uint32_t type, int64_t time_ns)
{
    buffer_add_varint(&trace->types, type);
    buffer_add_zigzag(&trace->times, time_ns - base->time_ns);
    base->time_ns = time_ns;
    trace->count++;
}
