/* Counts each of a thread's calls to the allocator, sampled or not. */
#pragma once

#include "runtime/heap/heap_thread.h"

/* Once in a process, before it has threads. */
void heap_tally_start(const struct session *session);
void heap_tally_stop(void);
/* Gives this thread a tally in the session, or a dummy if there is none to be had. */
void heap_tally_attach(void);
/* Frees the tally for another thread of this process to continue. */
void heap_tally_release(void);

static inline void heap_tally_allocation(struct heap_tally *tally, size_t size)
{
    tally->allocations++;
    tally->bytes += size;
}

static inline uint64_t heap_tallied_frees(void)
{
    return this_heap.tally ? this_heap.tally->frees : 0;
}
