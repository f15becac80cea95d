/*
 * The sampled blocks that are live, by address. Any thread may use it, but not from a signal
 * handler that interrupts that thread's own use. Its memory follows the number of blocks.
 */
#pragma once

#include "runtime/core/machine.h"

enum {
    BLOCK_SHARDS = 64,
    BLOCK_FILTER_SIZE = 1 << 18
};

struct block {
    uintptr_t address;
    uint64_t id; /* never 0 */
};

struct block_table {
    /*
     * A counting filter: how many sampled blocks hash to each index. Nearly every free() finds 0
     * here and stops. A count that reaches 255 stays there.
     */
    _Alignas(SESSION_PAGE) _Atomic uint8_t filter[BLOCK_FILTER_SIZE];
    struct block_shard {
        _Alignas(64) atomic_bool locked;
        _Atomic size_t count;
        size_t capacity;
        struct block *blocks;
    } shards[BLOCK_SHARDS];
};

/* Every bit of the result depends on every bit of the value. */
static inline uint64_t mix_bits(uint64_t value)
{
    for (int round = 0; round < 2; round++)
        value = (value ^ value >> 32) * 0xd6e8feb86659fd93U;
    return value ^ value >> 32;
}

/* Neighbouring blocks get neighbouring counts, which keeps the filter in the cache. */
static inline size_t block_filter_index(uintptr_t address)
{
    return (address >> 4 ^ address >> 22) % BLOCK_FILTER_SIZE;
}

static inline bool block_table_may_hold(struct block_table *table, uintptr_t address)
{
    return atomic_load_explicit(&table->filter[block_filter_index(address)], memory_order_relaxed);
}

/* For a zeroed table. A forked child then finds it empty and unlocked, whatever was going on. */
bool block_table_init(struct block_table *table);
/* The address must not be in the table. False if there is no memory for it. */
bool block_table_put(struct block_table *table, struct block block);
/* Removes the block and returns its id, or 0. */
uint64_t block_table_take(struct block_table *table, uintptr_t address);
/* Removes each block that starts in the range, and passes its id on. */
void block_table_take_range(struct block_table *table, uintptr_t start, size_t size,
                            void (*taken)(uint64_t id));
/* No thread may be using it. */
void block_table_empty(struct block_table *table);
