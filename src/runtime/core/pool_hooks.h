/* How libdwell reaches the heap sampler. Programs link one and get the other, so this is fixed. */
#pragma once

#include <stddef.h>

#define POOL_HOOKS_SYMBOL "dwell_pool_hooks_v1"

struct pool_hooks {
    void (*alloc)(const void *block, size_t size);
    void (*free)(const void *block);
    void (*free_range)(const void *start, size_t size);
};
