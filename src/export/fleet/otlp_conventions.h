/* What OpenTelemetry's semantic conventions make of a request's or a span's name and notes. */
#pragma once

#include <dwell.h>

#include "base/buffer.h"

enum span_kind {
    SPAN_KIND_INTERNAL = 1,
    SPAN_KIND_SERVER = 2,
    SPAN_KIND_CLIENT = 3,
};

struct note_list {
    const dwell_timed_note *const *items;
    size_t count;
};

/* Its texts point into the name and the notes. */
struct convention {
    struct text name;
    enum span_kind kind;
    bool has_failed;
    size_t attribute_count;
    struct conventional_attribute {
        const char *key;
        struct text text; /* empty for a number */
        uint64_t number;
    } attributes[6];
};

struct convention convention_for_request(const char *name, struct note_list notes);
struct convention convention_for_span(const char *name, struct note_list notes);

/* From the header of W3C Trace Context. The ids are bytes, in the order in which they are sent. */
struct caller_context {
    uint64_t trace[2];
    uint64_t span;
    bool is_sampled;
};

/* False if there is no valid note `traceparent`. */
bool caller_context_find(struct note_list notes, struct caller_context *caller);
