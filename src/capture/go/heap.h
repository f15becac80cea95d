/*
 * Copies Go's own heap profile into the recording.
 *
 * The runtime samples allocations into *buckets*, one for each stack and size, in a list that only
 * grows. A bucket counts its allocations and frees, and publishes the counts at the end of each
 * collection. They are scaled here as runtime/pprof scales them, and each change is an event.
 */
#pragma once

#include "capture/go/go_process.h"

/* Estimates, of all the blocks that the sampled ones stand for. */
struct heap_amount {
    int64_t objects;
    int64_t bytes;
};

struct heap_bucket {
    uint64_t counts; /* the address of its runtime.memRecord */
    uint64_t size;
    code_frame_vector frames;
    enum truncation truncation;
    uint64_t ignored; /* allocations from before dwell switched sampling on */
    uint64_t allocations;
    struct heap_amount allocated, in_use; /* as the recording has them */
};

struct go_heap {
    struct go_process *process;
    VECTOR(struct heap_bucket) buckets;
    uint64_t newest; /* the first in the runtime's list, when that was last read */
    /* A reading takes several rounds if there are many buckets. */
    uint64_t list_head, next_in_list;
    size_t next_bucket;
    bool is_reading;
    bool has_published;
    bool was_switched_off; /* by the program, at the last reading */
    uint32_t collections;  /* when the last reading began */
    int64_t began_ns;
    int64_t collected_ns;
    int64_t read_ns;
    int64_t cost_ns; /* of the last reading */
    enum {
        PAST_IS_KNOWN,
        PAST_IS_TO_READ,   /* the program sampled before the recording began */
        PAST_IS_TO_IGNORE, /* what little there is has gaps */
    } past;
    int memory; /* /proc/PID/mem while dwell has sampling on, or -1 */
};

/* Switches sampling on, if the program has no use for it and so the linker has left it off. */
void go_heap_init(struct go_heap *heap, struct go_process *process);
/* Call it every round. True while a reading is under way. */
bool go_heap_look(struct go_heap *heap);
/* A whole reading, whatever it takes. */
void go_heap_read(struct go_heap *heap);
/* Gives each bucket's blocks in use an event of this kind. */
void go_heap_state_all(struct go_heap *heap, enum heap_event_kind kind, int64_t time_ns);
/* Ends the blocks that were in use, and warns if much was left unread. */
void go_heap_note_exit(struct go_heap *heap);
/* Switches sampling off again. */
void go_heap_deinit(struct go_heap *heap);
