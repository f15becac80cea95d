/*
 * How libdwell calls the heap sampler, which may be of another release. This ABI must not change.
 */
#pragma once

#include <stddef.h>

#define POOL_HOOKS_SYMBOL "dwell_pool_hooks_v1"

struct pool_hooks {
    void (*alloc)(const void *block, size_t size);
    void (*free)(const void *block);
    void (*free_range)(const void *start, size_t size);
};
