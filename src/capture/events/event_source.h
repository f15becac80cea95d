/* Drains the rings of events, writes them as chunks, and labels samples with their spans. */
#pragma once

#include "capture/collect/collector.h"
#include "capture/events/event_ring_reader.h"
#include "capture/output/event_namer.h"
#include "capture/session/ring_reader.h"

/* Zeroed, it yields nothing. */
struct event_source {
    struct ring_reader *session;
    struct collector *collector;
    struct chunk_feed *feed;
    struct event_namer namer; /* on the way to the feed */
    bool is_live;             /* the feed gets a chunk each round, and not only when one is full */
    int64_t written_ns;       /* when the last batch was */
    struct event_context context;
    VECTOR(struct event_ring_state *) rings;
    struct map rings_by_thread;
    struct event_stream ringless; /* counts what threads without a ring lost */
};

void event_source_init(struct event_source *source, struct ring_reader *session,
                       struct collector *collector);
/* A round: this, then the sources of samples, then event_source_drain. */
void event_source_begin_round(struct event_source *source);
/* True if it should be called again soon. */
bool event_source_drain(struct event_source *source);
/* Notices the threads that ended without saying so. */
void event_source_sweep(struct event_source *source);
/* Writes what it holds. `is_last` if no more will be read: it then waits for the namer. */
void event_source_flush(struct event_source *source, bool is_last);
void event_source_deinit(struct event_source *source);
