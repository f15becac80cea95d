/*
 * A large array that takes address space only for the slabs that have been used. Items begin as
 * zeroes, never move, and are zeroes again in a forked child. Signal-safe.
 */
#pragma once

#include "runtime/core/machine.h"

enum {
    SLAB_ITEMS = 1024
};

#define SPARSE_ARRAY(type, count) \
    struct { \
        type *_Atomic slabs[(count) / SLAB_ITEMS]; \
    }

/* The item, or NULL if its slab has never been used. */
#define sparse_array_find(array, index) \
    ({ \
        size_t index_ = (index); \
        __auto_type slab_ = \
            atomic_load_explicit(&(array)->slabs[index_ / SLAB_ITEMS], memory_order_acquire); \
        slab_ ? slab_ + index_ % SLAB_ITEMS : NULL; \
    })

/* The item, or NULL if there is no memory for it. `index` is evaluated more than once. */
#define sparse_array_get(array, index) \
    (sparse_array_find(array, index) \
         ?: (sparse_array_map((void *_Atomic *)&(array)->slabs[(index) / SLAB_ITEMS], \
                              SLAB_ITEMS * sizeof **(array)->slabs), \
             sparse_array_find(array, index)))

void sparse_array_map(void *_Atomic *slab, size_t size);
