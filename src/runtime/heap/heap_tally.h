/* Counts each of a thread's calls to the allocator, sampled or not. */
#pragma once

#include "runtime/core/machine.h"

/* NULL until it is attached, which it always is while the thread's countdown is not 0. */
extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct heap_tally *heap_tally;

/* Once in a process, before it has threads. */
void heap_tally_start(const struct session *session);
/* If the recorder has none to give, the thread gets one that nobody reads. */
void heap_tally_attach(void);
/* Leaves it to another thread of this process. */
void heap_tally_release(void);

static inline void heap_tally_allocation(size_t size)
{
    struct heap_tally *tally = heap_tally;
    tally->allocations++;
    tally->bytes += size;
}

static inline uint64_t heap_tallied_frees(void)
{
    return heap_tally ? heap_tally->frees : 0;
}
