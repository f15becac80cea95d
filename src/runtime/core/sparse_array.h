/*
 * A large array that takes address space only for the chunks that have been used. Items begin as
 * zeroes, never move, and are zeroes again in a forked child. Signal-safe.
 */
#pragma once

#include "runtime/core/machine.h"

enum {
    CHUNK_ITEMS = 1024
};

#define SPARSE_ARRAY(type, count) \
    struct { \
        type *_Atomic chunks[(count) / CHUNK_ITEMS]; \
    }

/* The item, or NULL if its chunk has never been used. */
#define sparse_array_find(array, index) \
    ({ \
        size_t index_ = (index); \
        __auto_type chunk_ = \
            atomic_load_explicit(&(array)->chunks[index_ / CHUNK_ITEMS], memory_order_acquire); \
        chunk_ ? chunk_ + index_ % CHUNK_ITEMS : NULL; \
    })

/* The item, or NULL if there is no memory for it. `index` is evaluated more than once. */
#define sparse_array_get(array, index) \
    (sparse_array_find(array, index) \
         ?: (sparse_array_map((void *_Atomic *)&(array)->chunks[(index) / CHUNK_ITEMS], \
                              CHUNK_ITEMS * sizeof **(array)->chunks), \
             sparse_array_find(array, index)))

void sparse_array_map(void *_Atomic *chunk, size_t size);
