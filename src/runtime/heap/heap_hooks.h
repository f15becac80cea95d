/* What the wrappers of the C and the C++ allocation functions share. */
#pragma once

#include <dlfcn.h>

#include "runtime/heap/heap_sampler.h"

static inline void *module_of(void *function)
{
    Dl_info info;
    return dladdr(function, &info) ? info.dli_fbase : NULL;
}

/* Finds the functions that the program would have called without us. Any hook may come first. */
void heap_hooks_resolve(void);
void heap_hooks_resolve_operators(void *next_malloc);
/* Whether this is the mangled name of a standard operator new or operator delete. */
bool heap_is_operator(const char *name);

/*
 * An allocator may call its own public functions, as when its malloc calls memalign, and so
 * re-enter our wrappers. Only the program's call should count. So a wrapper stores its stack
 * pointer here while the allocator runs, and a call from just below that is nested. Unlike a flag,
 * this recovers after a longjmp out of the allocator.
 */
extern __attribute__((visibility("hidden"))) THREAD_LOCAL uintptr_t heap_outer_hook;

enum {
    DEEPEST_ALLOCATOR_STACK = 16 << 10
};

__attribute__((always_inline)) static inline bool heap_call_is_nested(void)
{
    return heap_outer_hook - machine_stack_pointer() - 1 < DEEPEST_ALLOCATOR_STACK;
}

/* Not for operator new, which throws, and runs the program's new-handler. */
#define IN_ALLOCATOR(call) \
    ({ \
        uintptr_t outer_ = heap_call_is_nested() ? heap_outer_hook : 0; \
        heap_outer_hook = outer_ ?: machine_stack_pointer(); \
        __auto_type result_ = (call); \
        heap_outer_hook = outer_; \
        result_; \
    })

/* In a macro, so that the hook itself is the leaf of the sample's stack. */
#define COUNT_BLOCK(source, block, size) \
    do { \
        if (!heap_passes(source, size)) \
            heap_sample_allocation(source, block, size); \
        __asm__ volatile(""); /* not a tail call */ \
    } while (0)

/* Counts the block, unless the allocator itself is calling, or a hook within `call` has done so. */
#define COUNTED(size, call) \
    ({ \
        uint64_t progress_ = heap_countdown + (heap_slow_calls << 48); \
        void *block_ = (call); \
        if (heap_countdown + (heap_slow_calls << 48) == progress_ && !heap_call_is_nested()) \
            COUNT_BLOCK(FROM_MALLOC, block_, size); \
        block_; \
    })

/* Likewise for a call that frees the block. */
#define FREE_COUNTED(is_freed, call) \
    do { \
        uint64_t frees_ = heap_tallied_frees(); \
        call; \
        if ((is_freed) && heap_tallied_frees() == frees_ && !heap_call_is_nested()) \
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

/* Calls a realloc, and accounts for the old block. */
__attribute__((always_inline)) static inline void *heap_resize(void *(*reallocate)(void *, size_t),
                                                               void *block, size_t size)
{
    uint64_t id = heap_may_be_sampled(FROM_MALLOC, block) ? heap_detach(FROM_MALLOC, block) : 0;
    void *moved;
    FREE_COUNTED(block && (moved || !size), moved = IN_ALLOCATOR(reallocate(block, size)));
    if (id && !moved && size)
        heap_reattach(block, id);
    else if (id)
        heap_report_free(id);
    return moved;
}
