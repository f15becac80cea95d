/* A hash map from 64-bit keys to a number or a pointer. A zeroed map is empty. */
#pragma once

#include "base/hash.h"

struct map_entry {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
};

struct map {
    /* `size` slots, in which key 0 marks a free one, then one more for key 0 itself. */
    struct map_entry *entries;
    size_t size;
    size_t count;
    bool has_zero;
};

/* An entry stays where it is until the next insertion or removal. */
struct map_entry *map_find(const struct map *map, uint64_t key);
/* Finds the entry, or adds it with a zero value. */
NEVER_NULL struct map_entry *map_insert(struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);
struct map_entry *map_next(const struct map *map, const struct map_entry *previous);
void map_deinit(struct map *map);

#define map_each(entry, map) \
    for (struct map_entry * (entry) = map_next(map, NULL); (entry); (entry) = map_next(map, entry))

static inline void *map_pointer(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? entry->pointer : NULL;
}

static inline uint64_t map_key_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}
