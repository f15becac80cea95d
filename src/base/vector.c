#include "base/vector.h"

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t grown = GREATER(*capacity * 2, 8);
    *capacity = GREATER(grown, needed);
    return must_realloc(items, *capacity, item_size);
}

void vector_free_untyped(void *vector)
{
    void *items;
    memcpy(&items, vector, sizeof items);
    free(items);
}
