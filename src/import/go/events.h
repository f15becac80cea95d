/* Writes goroutines' events as a recording has them. Each has a stream while it lives. */
#pragma once

#include "import/go/goroutine.h"
#include "recording/trace_codec.h"
#include "recording/writer.h"

/* Zeroed, it writes nothing. */
struct go_events {
    struct recording_packer *packer;
    int64_t time_ns; /* these two are of the trace's current event */
    uint64_t thread;

    struct chunk chunk;
    struct map types; /* of the chunk */
    size_t count;     /* of its events */
    VECTOR(struct event_stream_slot *) streams;
    VECTOR(struct event_stream_slot *) free_streams;
};

/* Returns the event's id if `fields.mark` asks for one, and else 0. */
uint64_t go_events_add(struct go_events *events, struct traced_goroutine *goroutine,
                       enum event_kind kind, struct text name, struct trace_fields fields);
void go_events_add_note(struct go_events *events, struct traced_goroutine *goroutine,
                        struct text title, struct text text, struct trace_fields fields);
/* Its stream is then free for another. */
void go_events_end(struct go_events *events, struct traced_goroutine *goroutine);
bool go_events_is_full(const struct go_events *events);
/* Ends the chunk, which has the period of `info`. */
void go_events_flush(struct go_events *events, struct chunk_info info);
void go_events_deinit(struct go_events *events);
