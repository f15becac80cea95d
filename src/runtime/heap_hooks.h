/* What the stand-ins for the C and the C++ allocation functions share. */
#pragma once

#include <dlfcn.h>

#include "runtime/heap_sampler.h"

static inline void *module_of(void *function)
{
    Dl_info info;
    return dladdr(function, &info) ? info.dli_fbase : NULL;
}

/* Finds the functions that the program would have called without us. Any hook may come first. */
void heap_hooks_resolve(void);
void heap_hooks_resolve_operators(void *next_malloc);

/* In a macro, so that the hook itself is the leaf of the sample's stack. */
#define COUNT_BLOCK(source, block, size) \
    do { \
        if (!heap_passes(source, size)) \
            heap_sample_allocation(source, block, size); \
        __asm__ volatile(""); /* not a tail call */ \
    } while (0)

/* Some allocators build one of their functions on another that we stand in for. It counts once. */
#define COUNTED(size, call) \
    ({ \
        uint64_t progress_ = heap_countdown + (heap_slow_calls << 48); \
        void *block_ = (call); \
        if (heap_countdown + (heap_slow_calls << 48) == progress_) \
            COUNT_BLOCK(FROM_MALLOC, block_, size); \
        block_; \
    })

/* Likewise for a call that frees the block. */
#define FREE_COUNTED(is_freed, call) \
    do { \
        uint64_t frees_ = heap_tallied_frees(); \
        call; \
        if ((is_freed) && heap_tallied_frees() == frees_) \
            heap_count_free(); \
    } while (0)

static inline bool heap_may_be_sampled(enum block_source source, const void *block)
{
    return __builtin_expect(block_table_may_hold(&heap_blocks[source], (uintptr_t)block), false);
}

static inline void heap_note_free(enum block_source source, const void *block)
{
    if (heap_may_be_sampled(source, block))
        heap_report_free(heap_detach(source, block));
}
