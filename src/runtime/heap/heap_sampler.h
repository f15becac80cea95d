/*
 * Samples blocks by the byte: each thread counts down a random, exponentially distributed number.
 * A block of N bytes counts as N + 1, so that an empty one has a chance too, and is sampled with
 * probability 1 - exp(-(N + 1) / period), whatever came before it.
 */
#pragma once

#include "runtime/heap/block_table.h"
#include "runtime/heap/heap_tally.h"

enum block_source {
    FROM_MALLOC,
    FROM_POOL,
#ifdef INJECTED
    BLOCK_SOURCES = FROM_POOL /* it sees no pools, and its tables stay in the process */
#else
    BLOCK_SOURCES
#endif
};

#pragma GCC visibility push(hidden)
extern enum when_full heap_when_full;
/* One table for each source, as a pool's first block can share its address with a malloc block. */
extern struct block_table heap_blocks[BLOCK_SOURCES];
#pragma GCC visibility pop

static inline bool heap_counts_down(struct heap_thread *thread, size_t size)
{
    if (__builtin_expect(size >= thread->countdown, false))
        return false;
    thread->countdown -= size + 1;
    return true;
}

/* True if the block is not sampled, and has been counted. Otherwise call heap_sample_allocation. */
static inline bool heap_passes(struct heap_thread *thread, enum block_source source, size_t size)
{
    if (!heap_counts_down(thread, size))
        return false;
    if (source == FROM_MALLOC)
        heap_tally_allocation(thread->tally, size);
    return true;
}

/* `block` may be NULL, for an allocation that failed. The caller becomes the leaf of the stack. */
void heap_sample_allocation(enum block_source source, const void *block, size_t size);
/* For a thread whose tally may not be attached. */
void heap_count_free(void);
/* Takes a block out of the table, before its address can be used again. Returns its id, or 0. */
uint64_t heap_detach(enum block_source source, const void *block);
/* What became of a detached block. */
void heap_settle(const void *block, uint64_t id, bool lives_on);
void heap_report_free(uint64_t id);
void heap_free_range(const void *start, size_t size);

/* While it is paused, this thread's allocations are dwell's own. Returns the state to restore. */
bool heap_pause(void);
void heap_resume(bool state);

/* Around a record in `this_heap.writer`. The first is false if none is to be written. */
bool heap_begin_record(void);
void heap_end_record(bool was_written);

void heap_sampler_start(void);
/* Gives back all that it has mapped, but for rings. No thread may be using it. */
void heap_sampler_stop(void);
void heap_sampler_resume_in_child(void);
void heap_sampler_stop_thread(void);
