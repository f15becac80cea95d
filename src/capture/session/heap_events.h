/* Records sampled blocks as they come and go. */
#pragma once

#include "capture/collect/collector.h"
#include "wire/session.h"

struct heap_allocation {
    struct process *process;
    pid_t tid;
    int64_t time_ns;
    uint64_t id;
    uint64_t size;
    bool is_from_pool;
    const struct python_reading *python; /* or NULL */
    const struct snapshot *snapshot;     /* taken in the sampler; NULL if it cannot be unwound */
    uint64_t event_position;
};

/* Into the collector's `frames`. The first is the sampler's own. */
enum truncation heap_unwind(struct collector *collector, const struct heap_allocation *allocation);
void heap_add_allocation(struct collector *collector, const struct heap_allocation *allocation);
void heap_add_free(struct collector *collector, struct process *process, int64_t time_ns,
                   uint64_t id);
/* Ends every live block of the process, with an event of this kind. */
void heap_release_all(struct collector *collector, struct process *process, int64_t time_ns,
                      enum heap_event_kind kind);
/* At the start of a piece, which has to make sense alone. */
void heap_restate(struct collector *collector);
/* At the start of a recording that samples the heap. */
void heap_note_start(struct collector *collector);
/* A process that had blocks already is sampled from now on. */
void heap_note_attach(struct collector *collector);
/* Records the process's `resident`, if it has been read. */
void heap_state_resident(struct collector *collector, struct process *process, int64_t time_ns);
void heap_state_end(struct collector *collector, struct process *process, int64_t time_ns);
