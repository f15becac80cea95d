#include "base/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    LARGE_INDEX = 1 << 22
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    return XXH3_64bits(size ? bytes : "", size);
}

static void place(struct id_index *index, struct id_slot slot)
{
    uint32_t position = slot.hash;
    while (index->slots[position & index->mask].id_plus_one)
        position++;
    index->slots[position & index->mask] = slot;
}

/* A large index is let grow fuller, as its probes cost less than its cache misses and its memory.
 */
static bool has_room(size_t size, size_t count)
{
    return count < (size < LARGE_INDEX ? size / 2 : size / 16 * 13);
}

void id_index_reserve(struct id_index *index, size_t count)
{
    size_t old_size = index->slots ? (size_t)index->mask + 1 : 0;
    if (has_room(old_size, count))
        return;
    if (count > INT32_MAX)
        memory_exhausted();
    size_t size = 16;
    while (!has_room(size, count))
        size *= 2;
    AUTO_FREE struct id_slot *old_slots = index->slots;
    index->slots =
        memory_expect_dense(must_calloc(size, sizeof *index->slots), size * sizeof *index->slots);
    index->mask = (uint32_t)(size - 1);
    for (size_t i = 0; i < old_size; i++)
        if (old_slots[i].id_plus_one)
            place(index, old_slots[i]);
}

void id_index_add(struct id_index *index, uint64_t hash, size_t id)
{
    id_index_reserve(index, ++index->count);
    place(index, (struct id_slot){(uint32_t)hash, (uint32_t)id + 1});
}

void id_index_init_copy(struct id_index *copy, const struct id_index *index)
{
    *copy = *index;
    size_t size = ((size_t)index->mask + 1) * sizeof *index->slots;
    if (index->slots)
        copy->slots = memcpy(must_malloc(size), index->slots, size);
}

void id_index_deinit(struct id_index *index)
{
    free(index->slots);
    *index = (struct id_index){0};
}
