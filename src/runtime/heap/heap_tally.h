/* Counts each of a thread's calls to the allocator, sampled or not. */
#pragma once

#include "runtime/core/machine.h"

/* NULL until attached. The fast path needs no check: heap_countdown is 0 while this is NULL. */
extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct heap_tally *heap_tally;

/* Once in a process, before it has threads. */
void heap_tally_start(const struct session *session);
/* Gives this thread a tally in the session, or a dummy if there is none to be had. */
void heap_tally_attach(void);
/* Frees the tally for another thread of this process to continue. */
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
