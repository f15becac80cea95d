/* Many small blocks that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include "base/memory.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
    size_t reserved;
};

NEVER_NULL void *arena_alloc(struct arena *arena, size_t size);
NEVER_NULL void *arena_copy(struct arena *arena, const void *bytes, size_t size);
NEVER_NULL char *arena_strndup(struct arena *arena, const char *text, size_t length);
NEVER_NULL char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_deinit(struct arena *arena);
