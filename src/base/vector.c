#include "base/vector.h"

enum {
    LARGE_VECTOR = 16 << 20 /* beside it, the unused part of a huge page is little */
};

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t grown = GREATER(*capacity * 2, 8);
    *capacity = GREATER(grown, needed);
    items = must_realloc(items, *capacity, item_size);
    return *capacity * item_size < LARGE_VECTOR ? items
                                                : memory_expect_dense(items, *capacity * item_size);
}

void vector_free_untyped(void *vector)
{
    void *items;
    memcpy(&items, vector, sizeof items);
    free(items);
}
