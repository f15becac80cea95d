/*
 * Reads the runtime of each Go program that is recorded: its goroutines and their waits
 * (follower.h), its heap profile (heap.h) and its collections (collections.h). The programs need no
 * symbols and no profiling package, and are never stopped.
 */
#pragma once

#include "capture/go/collections.h"
#include "capture/go/discovery.h"
#include "capture/go/follower.h"
#include "capture/go/heap.h"

/* A part whose `process` is NULL is not in use. */
struct go_run {
    struct go_process process;
    struct goroutine_follower goroutines;
    struct go_heap heap;
    struct go_collections collections;
    bool was_counted;
    uint64_t ended_in; /* one more than the number of the batch in which it ended, or 0 */
};

struct go_settings {
    struct watch *waits; /* or NULL */
    int64_t wait_period_ns;
    const struct call_source *calls; /* or NULL */
    bool takes_metrics;
    bool is_launched;
};

struct go_source {
    struct collector *collector;
    struct go_settings settings;
    struct go_discovery discovery;
    VECTOR(struct go_run *) runs;
    struct sample_stream *census; /* opened for the first Go program */
    bool is_finished;
};

void go_source_init(struct go_source *source, struct collector *collector);
/* Once the collector has its root and its streams. */
void go_source_start(struct go_source *source, struct go_settings settings);
/* Reads its mappings into `code`. Only before the recorder's loop begins. */
void go_source_await_layout(struct go_source *source, pid_t pid, struct address_space *code);
/* For a process that is stopped at its exec. False until its program's layout has been read. */
bool go_source_prepare(struct go_source *source, pid_t pid, const struct address_space *code);
/* True if it should be called again soon. */
bool go_source_drain(struct go_source *source);
/* Counts the goroutines, if they have changed. */
void go_source_keep_up(struct go_source *source);
/* Books all that goes on, as the batch is about to be written. */
void go_source_flush(struct go_source *source, bool is_last);
void go_source_begin_piece(struct go_source *source);
/* Takes the last readings, and leaves the programs as they were. */
void go_source_finish(struct go_source *source);
/* The run that the process is in now, or NULL. */
struct go_run *go_source_find(const struct go_source *source, pid_t pid);
void go_source_deinit(struct go_source *source);
