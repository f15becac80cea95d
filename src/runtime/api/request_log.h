/*
 * One request's spans and notes, in a mapping that grows up to a cap. It uses no malloc, so a
 * signal handler can add to it. An entry is identified by its offset. The request's name is at
 * offset 0, so 0 can stand for "no span".
 */
#pragma once

#include <dwell.h>

#include "runtime/core/event_hooks.h"

enum log_entry_kind {
    LOGGED_NAME,
    LOGGED_SPAN,
    LOGGED_NOTE,
    LOGGED_PART,
};

struct log_entry {
    uint32_t size;
    uint8_t kind;
    bool is_open;
    bool ends_on_read;
    uint32_t link; /* a span's: the innermost that was open at its start. A note's: its span */
    uint32_t depth;
    uint32_t part;
    uint32_t index;  /* a span's, among the spans */
    uint64_t number; /* the event that began a span or ended a part; the bytes cut from a note */
    int64_t start_ns;
    int64_t end_ns;
    char text[]; /* a name; or a title and then a text */
};

struct request_log {
    char *bytes;
    uint32_t capacity;
    uint32_t size;
    uint32_t innermost;
    uint32_t open_count;
    uint32_t span_count;
    uint32_t note_count;
    uint32_t part_count;
    uint64_t dropped_spans;
    uint64_t dropped_notes;
};

#define request_log_each(entry, log) \
    for (struct log_entry * (entry) = request_log_at(log, 0); \
         (char *)(entry) < (log)->bytes + (log)->size; \
         (entry) = (void *)((char *)(entry) + (entry)->size))

static inline struct log_entry *request_log_at(const struct request_log *log, uint32_t offset)
{
    return (struct log_entry *)(log->bytes + offset);
}

/* For a zeroed log, or one that was reset. False if there is no memory. */
bool request_log_begin(struct request_log *log, const struct event *named);
/* Returns 0, and counts it, if there is no room. */
uint32_t request_log_start_span(struct request_log *log, const struct event *begin, uint64_t event,
                                int64_t now_ns);
void request_log_end_span(struct request_log *log, uint32_t span, int64_t now_ns);
void request_log_add_note(struct request_log *log, uint32_t span, const struct event *note);
/* The part's spans must have ended. */
void request_log_merge(struct request_log *log, const struct request_log *part,
                       uint64_t last_event);
dwell_timings *request_log_timings(const struct request_log *log, uint64_t id, int64_t begin_ns,
                                   int64_t now_ns);
/* Keeps a small mapping, for the next request. */
void request_log_reset(struct request_log *log);
