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
    BLOCK_SOURCES
};

#pragma GCC visibility push(hidden)
/* 0 until a thread's first call, and always when every block is recorded. */
extern THREAD_LOCAL uint64_t heap_countdown;
/* With the countdown, tells whether any allocation was counted between two moments. */
extern THREAD_LOCAL uint64_t heap_slow_calls;
/* One table for each source, as a pool's first block can share its address with a malloc block. */
extern struct block_table heap_blocks[BLOCK_SOURCES];
#pragma GCC visibility pop

static inline bool heap_counts_down(size_t size)
{
    if (__builtin_expect(size >= heap_countdown, false))
        return false;
    heap_countdown -= size + 1;
    return true;
}

/* True if the block is not sampled, and has been counted. Otherwise call heap_sample_allocation. */
static inline bool heap_passes(enum block_source source, size_t size)
{
    if (!heap_counts_down(size))
        return false;
    if (source == FROM_MALLOC)
        heap_tally_allocation(size);
    return true;
}

/* `block` may be NULL, for an allocation that failed. The caller becomes the leaf of the stack. */
void heap_sample_allocation(enum block_source source, const void *block, size_t size);
/* For a thread whose tally may not be attached. */
void heap_count_free(void);
/* Takes a block out of the table, before its address can be used again. Returns its id, or 0. */
uint64_t heap_detach(enum block_source source, const void *block);
/* What became of a detached block: it lives on, or it was freed. */
void heap_reattach(const void *block, uint64_t id);
void heap_report_free(uint64_t id);
void heap_free_range(const void *start, size_t size);

/* While it is paused, this thread's allocations are dwell's own. Returns the state to restore. */
bool heap_pause(void);
void heap_resume(bool state);

void heap_sampler_start(void);
void heap_sampler_resume_in_child(void);
void heap_sampler_stop_thread(void);
