#include "base/arena.h"

#include <string.h>

enum {
    FIRST_BLOCK = 4096,
    LARGEST_BLOCK = 1 << 20,
    ALIGNMENT = 8
};

struct arena_block {
    struct arena_block *previous;
    char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size > arena->left || !arena->next) {
        size_t usual = LESSER(arena->reserved + FIRST_BLOCK, LARGEST_BLOCK);
        arena->left = GREATER(size, usual);
        struct arena_block *block = must_malloc(sizeof *block + arena->left);
        block->previous = arena->blocks;
        arena->blocks = block;
        arena->next = block->bytes;
        arena->reserved += arena->left;
    }
    void *result = arena->next;
    arena->next += size;
    arena->left -= size;
    return result;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = vformat_string(format, arguments);
    va_end(arguments);
    return arena_strndup(arena, text, strlen(text));
}

void arena_deinit(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *previous = arena->blocks->previous;
        free(arena->blocks);
        arena->blocks = previous;
    }
    *arena = (struct arena){0};
}
