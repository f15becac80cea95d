/* How a wrapper counts the call that it forwards, once, whatever that calls in turn. */
#pragma once

#include "runtime/heap/heap_sampler.h"

enum {
    DEEPEST_ALLOCATOR_STACK = 16 << 10
};

__attribute__((always_inline)) static inline bool
heap_call_is_nested_in(const struct heap_thread *thread)
{
    return thread->outer_hook - machine_stack_pointer() - 1 < DEEPEST_ALLOCATOR_STACK;
}

#define heap_call_is_nested() heap_call_is_nested_in(&this_heap)

/* Not for operator new, which throws, and runs the program's new-handler. */
#define IN_ALLOCATOR(call) \
    ({ \
        uintptr_t outer_ = heap_call_is_nested() ? this_heap.outer_hook : 0; \
        this_heap.outer_hook = outer_ ?: machine_stack_pointer(); \
        __auto_type result_ = (call); \
        this_heap.outer_hook = outer_; \
        result_; \
    })

/* An exception leaves the mark behind, which the thread's next operator new replaces. */
#define IN_OPERATOR_NEW(call) \
    ({ \
        this_heap.operator_new_hook = machine_stack_pointer(); \
        void *new_ = (call); \
        this_heap.operator_new_hook = 0; \
        new_; \
    })

/* In a macro, so that the hook itself is the leaf of the sample's stack. */
#define COUNT_BLOCK(source, block, size) \
    do { \
        if (!heap_passes(&this_heap, source, size)) \
            heap_sample_allocation(source, block, size); \
        __asm__ volatile(""); /* not a tail call */ \
    } while (0)

/* Counts the block, unless the allocator itself is calling, or a hook within `call` has done so. */
#define COUNTED(size, call) \
    ({ \
        uint64_t progress_ = this_heap.countdown + (this_heap.slow_calls << 48); \
        void *block_ = (call); \
        if (this_heap.countdown + (this_heap.slow_calls << 48) == progress_ && \
            !heap_call_is_nested()) \
            COUNT_BLOCK(FROM_MALLOC, block_, size); \
        block_; \
    })

static inline void heap_tally_free(void)
{
    if (__builtin_expect(this_heap.tally != NULL, true))
        this_heap.tally->frees++;
    else
        heap_count_free();
}

/* Likewise for a call that frees the block. */
#define FREE_COUNTED(is_freed, call) \
    do { \
        uint64_t frees_ = heap_tallied_frees(); \
        call; \
        if ((is_freed) && heap_tallied_frees() == frees_ && !heap_call_is_nested()) \
            heap_tally_free(); \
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

/* For a call of a realloc. It accounts for the old block, and gives the new one. */
#define RESIZED(block, size, call) \
    ({ \
        uint64_t id_ = \
            heap_may_be_sampled(FROM_MALLOC, block) ? heap_detach(FROM_MALLOC, block) : 0; \
        uint64_t owner_ = id_ ? connection_owner() : 0; \
        void *moved_; \
        FREE_COUNTED((block) && (moved_ || !(size)), moved_ = IN_ALLOCATOR(call)); \
        /* One recorder may have left and another come, to which the id means nothing. */ \
        if (id_ && owner_ == connection_owner()) \
            heap_settle(block, id_, !moved_ && (size)); \
        moved_; \
    })
