/*
 * One request's spans and notes, in a mapping that grows up to a cap. It uses no malloc, so a
 * signal handler can add to it. An entry is identified by its offset. The request's name is at
 * offset 0, so 0 can stand for "no span". Times are those of request_clock().
 */
#pragma once

#include <dwell.h>

#include "runtime/api/known_texts.h"
#include "runtime/core/event_hooks.h"

enum {
    MAX_LOG_SIZE = 1 << 20,
    /* Long notes leave room for the spans, which the totals are made of. */
    MAX_LOG_SIZE_FOR_NOTES = MAX_LOG_SIZE / 4 * 3,
};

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
    /* If set, `text` is left blank. It keeps its room, so a recorder cannot change what fits. */
    known_text_id known_name;
    known_text_id known_text;
    uint32_t link; /* a span's: the innermost that was open at its start. A note's: its span */
    uint32_t depth;
    uint32_t part;
    uint32_t index;  /* a span's, among the spans */
    uint64_t number; /* the event that began a span or ended a part; the bytes cut from a note */
    int64_t start;
    int64_t end;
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
                                int64_t now);
void request_log_add_note(struct request_log *log, uint32_t span, const struct event *note);
/* The part's spans must have ended. */
void request_log_merge(struct request_log *log, const struct request_log *part,
                       uint64_t last_event);

/* A moment by both clocks. */
struct request_moment {
    int64_t time;
    int64_t ns;
};

dwell_timings *request_log_timings(const struct request_log *log, uint64_t id,
                                   struct request_moment begin, struct request_moment now);
/* Keeps a small mapping, for the next request. */
void request_log_reset(struct request_log *log);

static inline size_t log_entry_size(size_t text_lengths)
{
    return (sizeof(struct log_entry) + text_lengths + 2 + 7) / 8 * 8;
}

/* Whether a span and a note with known texts would both fit as it is. */
static inline bool request_log_has_room(const struct request_log *log)
{
    size_t end = log->size + 2 * log_entry_size(2 * MAX_EVENT_NAME);
    return end <= log->capacity && end <= MAX_LOG_SIZE_FOR_NOTES;
}

/* Only if it has room. The caller sets `link`, and for a span what follows that. */
static inline struct log_entry *request_log_add_known(struct request_log *log,
                                                      enum log_entry_kind kind, known_text_id name,
                                                      known_text_id text)
{
    struct log_entry *entry = request_log_at(log, log->size);
    uint32_t size =
        (uint32_t)log_entry_size(known_text_at(name)->length + known_text_at(text)->length);
    /* Field by field: GCC would clear the whole with `rep stos`, which is slower than the clock. */
    entry->size = size;
    entry->kind = (uint8_t)kind;
    entry->is_open = entry->ends_on_read = false;
    entry->known_name = name;
    entry->known_text = text;
    entry->part = 0;
    entry->number = 0;
    log->size += size;
    return entry;
}

static inline uint32_t request_log_open_span(struct request_log *log, struct log_entry *span,
                                             uint64_t event, int64_t now)
{
    span->is_open = true;
    span->link = log->innermost;
    span->depth = log->open_count++;
    span->index = log->span_count++;
    span->number = event;
    span->start = now;
    return log->innermost = (uint32_t)((char *)span - log->bytes);
}

static inline void request_log_end_span(struct request_log *log, uint32_t span, int64_t now)
{
    request_log_at(log, span)->is_open = false;
    request_log_at(log, span)->end = now;
    log->open_count--;
    while (log->innermost && !request_log_at(log, log->innermost)->is_open)
        log->innermost = request_log_at(log, log->innermost)->link;
}

/* Only if it has room. */
static inline void request_log_add_known_note(struct request_log *log, uint32_t span,
                                              known_text_id title, known_text_id text)
{
    request_log_add_known(log, LOGGED_NOTE, title, text)->link = span;
    log->note_count++;
}
