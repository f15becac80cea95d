/* Hash functions, and an index that finds the items of some other array by hash. */
#pragma once

#include "base/memory.h"

uint64_t hash_bytes(const void *bytes, size_t size);

static inline uint64_t hash_u64(uint64_t value)
{
    unsigned __int128 product =
        (unsigned __int128)(value ^ 0x2d358dccaa6c78a5U) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    return hash_u64(hash_u64(first) + second);
}

/* A zeroed index is empty. It holds no keys: the caller compares each candidate with its own. */
struct id_index {
    struct id_slot {
        uint32_t hash;
        uint32_t id_plus_one;
    } * slots;
    uint32_t mask;
    uint32_t count;
};

struct id_probe {
    uint32_t hash;
    uint32_t position;
    uint32_t id;
};

static inline bool id_probe_next(const struct id_index *index, struct id_probe *probe)
{
    if (!index->slots)
        return false;
    for (;;) {
        struct id_slot slot = index->slots[probe->position++ & index->mask];
        if (!slot.id_plus_one)
            return false;
        if (slot.hash == probe->hash) {
            probe->id = slot.id_plus_one - 1;
            return true;
        }
    }
}

/* Runs the body with `candidate.id` set to each id that was added with this hash. */
#define id_index_each(candidate, index, hash) \
    for (struct id_probe(candidate) = {(uint32_t)(hash), (uint32_t)(hash), 0}; \
         id_probe_next(index, &(candidate));)

void id_index_add(struct id_index *index, uint64_t hash, size_t id);
/* Makes room for this many ids in all, to save growing step by step. */
void id_index_reserve(struct id_index *index, size_t count);
void id_index_init_copy(struct id_index *copy, const struct id_index *index);
void id_index_deinit(struct id_index *index);
