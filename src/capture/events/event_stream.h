/* Reads one thread's ring of events into a trace. The program can write anything in the ring. */
#pragma once

#include <sys/types.h>

#include "capture/collect/span_labels.h"
#include "capture/events/call_requests.h"
#include "capture/events/event_clock.h"
#include "capture/events/trace_batch.h"
#include "capture/session/call_source.h"
#include "wire/events.h"

enum {
    READ_AHEAD_WORDS = 128 /* another core wrote them, so they are slow to come */
};

/* What all the streams share. */
struct event_context {
    struct event_area *area;
    struct text sites; /* all of their space */
    struct event_settings settings;
    struct event_clock clock;
    struct trace_batch batch;
    bool labels_samples; /* false if none are taken */
    struct label_context labels;
    struct call_source *calls;
    struct thread_ids thread_ids; /* of the threads that goroutines run on */
    struct call_requests requests;
    struct map site_names;
    struct string_table site_strings;
    /* A later event waits for the next round, as the samples before it have not been seen. */
    int64_t horizon_ns;
    bool is_cut; /* in pieces */
    int64_t slow_ns;
    struct map
        request_edges; /* a request's id to the time of whichever of its ends was read first */
    bool saw_slow_request;
    uint64_t events;
    uint64_t lost;
    bool saw_damage;
    bool follows_rules;
    bool keeps_calls; /* false if they are followed only for the rules */
    bool is_stuck;    /* no stream can go on, so a goroutine's creation is waited for in vain */
};

/* The words of a ring from `start` up to the start of the next generation. */
struct held_generation {
    uint64_t start;
    uint64_t mask;
    const uint64_t *words;
    uint32_t extent;
};

struct event_stream {
    uint32_t id; /* 0 until its thread has said */
    uint64_t owner;
    pid_t pid;
    pid_t tid;
    int64_t opened_ns;
    bool has_own_clock; /* the program's, which samples cannot be matched with */
    struct event_ring_header *header;
    struct held_generation generations[MAX_RING_GENERATIONS];
    uint32_t growths;

    uint64_t position;
    uint64_t end; /* of what this round may read */
    uint64_t time_high;
    bool knows_time; /* false from damage until the next time word */
    bool is_in_damage;
    bool awaits_creation;
    bool was_brief; /* so the next event is unlikely to be a plain one */
    uint64_t lost;
    uint64_t lost_ends;
    int64_t last_ns;

    int64_t open_calls; /* but for the calls and ends of the current batch */
    uint64_t goroutine;
    uint64_t creation; /* the event that may have started the goroutine, until that is looked at */
    struct stream_requests requests;

    bool has_values; /* for the next event, a call or a return */
    struct buffer values;
    struct chunk_trace trace; /* what it has in the current batch */
    struct trace_base base;
    struct span_labels labels;
};

static inline const struct held_generation *
event_stream_generation_at(const struct event_stream *stream, uint64_t position)
{
    const struct held_generation *generation = &stream->generations[stream->growths];
    while (position < generation->start)
        generation--;
    return generation;
}

static inline uint64_t event_stream_generation_end(const struct event_stream *stream,
                                                   const struct held_generation *generation)
{
    return generation < &stream->generations[stream->growths] ? generation[1].start : UINT64_MAX;
}

static inline const uint64_t *event_stream_place_of(const struct event_stream *stream,
                                                    uint64_t position)
{
    const struct held_generation *generation = event_stream_generation_at(stream, position);
    return &generation->words[position & generation->mask];
}

static inline uint64_t event_stream_word_at(const struct event_stream *stream, uint64_t position)
{
    return __atomic_load_n(event_stream_place_of(stream, position), __ATOMIC_ACQUIRE);
}

static inline bool event_changes_request(enum event_kind kind)
{
    return kind == EVENT_REQUEST_BEGIN || kind == EVENT_REQUEST_SWITCH ||
           kind == EVENT_REQUEST_JOIN;
}

static inline bool event_has_id(enum event_kind kind)
{
    return kind == EVENT_SPAN_BEGIN || kind == EVENT_FLOW_SEND || kind == EVENT_THREAD_CREATE ||
           kind == EVENT_THREAD_END || kind == EVENT_FORK || kind == EVENT_CALL_SUSPEND ||
           kind == EVENT_GOROUTINE || event_changes_request(kind);
}

struct text event_site_name(void *context, uint32_t site);
/* Notes the ends, among the words not yet read, of spans that other threads began. */
void event_stream_look_ahead(struct event_stream *stream, struct event_context *context);
/* Reads a slice of the words. True if it should be called again in this round. */
bool event_stream_read(struct event_stream *stream, struct event_context *context);
/* Reads on, up to `end` and `limit_ns`, while the words are scopes or calls of a known type. */
void event_stream_read_plain(struct event_stream *stream, struct event_context *context,
                             uint64_t end, int64_t limit_ns);
/* Reads the brief event whose word is at the stream's position. False if it is damaged. */
bool event_stream_read_brief(struct event_stream *stream, struct event_context *context,
                             uint64_t word, int64_t time_ns);
/* Adds an event of that type, whose name is the site's, at the stream's last time. */
void event_stream_add_at_site(struct event_stream *stream, struct event_context *context,
                              enum event_kind kind, uint32_t site, uint32_t type,
                              const struct trace_fields *fields);
/* Adds an event that stands for the one being read, at the same time. */
void event_stream_add_derived(struct event_stream *stream, struct event_context *context,
                              enum event_kind kind, struct text name, struct trace_fields fields);
/* For each event, if there are rules. Returns whether the event itself is to be recorded. */
bool event_stream_follow_rules(struct event_stream *stream, struct event_context *context,
                               uint64_t word, const struct trace_fields *fields);
/* Whether the word can be read only after more of another stream. */
bool event_stream_awaits_creation(const struct event_stream *stream,
                                  const struct event_context *context, uint64_t word);
bool event_stream_is_drained(const struct event_stream *stream,
                             const struct event_context *context);
/* Records what the thread has lost since it last said so. */
void event_stream_add_loss(struct event_stream *stream, struct event_context *context,
                           uint64_t lost, uint64_t lost_ends);
