/* What the functions that the preloaded library interposes share. */
#pragma once

#include <dlfcn.h>

#include "runtime/heap/heap_counting.h"

static inline void *module_of(void *function)
{
    Dl_info info;
    return dladdr(function, &info) ? info.dli_fbase : NULL;
}

/* Finds the functions that the program would have called without us. Any hook may come first. */
void heap_hooks_resolve(void);
void heap_hooks_resolve_operators(void *next_malloc);
void heap_hooks_resolve_mappings(void);
