/*
 * How the recorder's loop drives its sources, without knowing which there are.
 *
 *   start ─→ ┌─→ begin_round, drain ─→ tick ─→ [upkeep] ─→ [flush, [begin_piece]] ─┐
 *            └─────────────────────────────────────────────────────────────────────┘
 *        ─→ finish ─→ the last drains, upkeep and flush ─→ stop
 *
 * Each step is called on every source in the table's order, on the loop's thread, so none may wait
 * or be slow, but for the last flush: see collect/worker.h. All steps but `start` may be NULL.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

struct recorder;

struct source_type {
    /* The program runs, or is attached. `state` is for the other steps; NULL leaves the source out.
     */
    struct error *(*start)(struct recorder *recorder, void **state);
    /* Before any source is drained. */
    void (*begin_round)(void *state);
    /* Gives the collector what has come. True to be called again in 1 ms, and not in 10. */
    bool (*drain)(void *state);
    /* When it must next be drained, if that may be sooner than usual. */
    int64_t (*next_drain_ns)(void *state);
    /* Each turn of the loop, even while stalled output keeps the sources from being drained. */
    void (*tick)(void *state, int64_t now_ns);
    /* Four times a second, when each process's `has_exited` is up to date. */
    void (*upkeep)(void *state, bool is_last);
    /*
     * At each SIGCHLD, which may be of a thread that it traces. This goes on after the recording,
     * as a thread that stops late must still be let go.
     */
    void (*attend_to_stops)(void *state);
    /* To waitid, such a thread looks like a child. */
    bool (*is_tracing)(void *state, pid_t tid);
    /* A child has ended. It is still in /proc. */
    void (*note_exit)(void *state, pid_t pid);
    /* The batch is about to be written. */
    void (*flush)(void *state, bool is_last);
    /* The new batch begins a piece, which has to make sense alone. */
    void (*begin_piece)(void *state);
    /* The recording's time is over. */
    void (*finish)(void *state);
    void (*stop)(void *state);
};

/* Those that have started. Zeroed, there are none. */
struct sources {
    VECTOR(struct running_source {
        const struct source_type *type;
        void *state;
    }) running;
};

/* Calls a step of each source that has it. */
#define SOURCES_CALL(sources, step, ...) \
    vector_each (source_, &(sources)->running) \
        if (source_->type->step) \
    source_->type->step(source_->state, ##__VA_ARGS__)

/* The table ends with NULL. */
struct error *sources_start(struct sources *sources, const struct source_type *const *table,
                            struct recorder *recorder);
/* One round. True if the next should come soon. */
bool sources_drain(const struct sources *sources);
/* The earliest that any asks for, or INT64_MAX. */
int64_t sources_next_drain_ns(const struct sources *sources);
bool sources_are_tracing(const struct sources *sources, pid_t tid);
void sources_stop(struct sources *sources);
