#include "base/map.h"

/* The slot that holds the key, or the free one where it would go. */
static struct map_entry *slot_for(const struct map *map, uint64_t key)
{
    if (key == 0)
        return &map->entries[map->size];
    for (size_t position = hash_u64(key);; position++) {
        struct map_entry *entry = &map->entries[position & (map->size - 1)];
        if (entry->key == key || entry->key == 0)
            return entry;
    }
}

static bool in_use(const struct map *map, const struct map_entry *entry)
{
    return entry == &map->entries[map->size] ? map->has_zero : entry->key != 0;
}

struct map_entry *map_find(const struct map *map, uint64_t key)
{
    if (!map->entries)
        return NULL;
    struct map_entry *entry = slot_for(map, key);
    return in_use(map, entry) ? entry : NULL;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->size = old.size ? old.size * 2 : 16;
    map->entries = must_calloc(map->size + 1, sizeof *map->entries);
    memory_expect_dense(map->entries, map->size * sizeof *map->entries);
    map_each (entry, &old)
        *slot_for(map, entry->key) = *entry;
    free(old.entries);
}

struct map_entry *map_insert(struct map *map, uint64_t key)
{
    if (!map->entries || map->count * 2 >= map->size)
        grow(map);
    struct map_entry *entry = slot_for(map, key);
    if (!in_use(map, entry)) {
        *entry = (struct map_entry){.key = key};
        map->has_zero |= key == 0;
        map->count++;
    }
    return entry;
}

void map_remove(struct map *map, uint64_t key)
{
    struct map_entry *entry = map_find(map, key);
    if (!entry)
        return;
    map->count--;
    if (key == 0) {
        map->has_zero = false;
        return;
    }
    /* Later entries of the same run move back, so that no probe stops at the hole. */
    size_t mask = map->size - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t next = (hole + 1) & mask; map->entries[next].key; next = (next + 1) & mask) {
        size_t home = hash_u64(map->entries[next].key) & mask;
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole].key = 0;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
    if (!map->entries)
        return NULL;
    for (size_t i = previous ? (size_t)(previous - map->entries) + 1 : 0; i <= map->size; i++)
        if (in_use(map, &map->entries[i]))
            return &map->entries[i];
    return NULL;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
