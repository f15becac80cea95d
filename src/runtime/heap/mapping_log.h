/*
 * Tells the recorder of the memory that the program maps itself. The recorder keeps the ranges.
 *
 * Once a range is unmapped, another thread can map it. So a record of its end is written before the
 * system call, and a record of a new mapping after.
 */
#pragma once

#include "runtime/heap/heap_counting.h"

/* The caller becomes the leaf of the stack. `kind` is WIRE_MAP or WIRE_MOVE_IN. */
void mapping_log_map(enum wire_kind kind, uintptr_t start, size_t size, int protection);
/* For the kinds that have no stack. */
void mapping_log_range(enum wire_kind kind, uintptr_t start, size_t size);
void mapping_log_protect(uintptr_t start, size_t size, int protection);

/* An allocator's own mappings are its heap. */
__attribute__((always_inline)) static inline bool mapping_is_programs(void)
{
    return !heap_call_is_nested() &&
           this_heap.operator_new_hook - machine_stack_pointer() - 1 >= DEEPEST_ALLOCATOR_STACK;
}

__attribute__((always_inline)) static inline void mapping_log_unmap(uintptr_t start, size_t size)
{
    if (start % SMALLEST_PAGE == 0 && mapping_is_programs()) /* or else the call will fail */
        mapping_log_range(WIRE_UNMAP, start, size);
}

#define LOGGED_MMAP(size, protection, flags, call) \
    ({ \
        void *start_ = (call); \
        bool is_logged_ = start_ != MAP_FAILED && mapping_is_programs(); \
        if (is_logged_ && (flags)&MAP_ANONYMOUS) \
            mapping_log_map(WIRE_MAP, (uintptr_t)start_, size, protection); \
        else if (is_logged_ && (flags)&MAP_FIXED) \
            mapping_log_range(WIRE_UNMAP, (uintptr_t)start_, size); \
        start_; \
    })

/* With MREMAP_DONTUNMAP the old range stays mapped, but its pages move all the same. */
#define LOGGED_MREMAP(start, size, new_size, call) \
    ({ \
        bool is_logged_ = mapping_is_programs(); \
        if (is_logged_) \
            mapping_log_range(WIRE_MOVE_OUT, start, size); \
        void *moved_ = (call); \
        if (is_logged_ && moved_ == MAP_FAILED) \
            mapping_log_range(WIRE_MOVE_FAILED, start, size); \
        else if (is_logged_) \
            mapping_log_map(WIRE_MOVE_IN, (uintptr_t)moved_, new_size, PROT_READ); \
        moved_; \
    })
