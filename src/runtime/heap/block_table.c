#include "runtime/heap/block_table.h"

#include <sys/mman.h>
#include <time.h>

enum {
    SMALLEST_SHARD = SMALLEST_PAGE / sizeof(struct block),
    SPINS = 200,
    NAP_NS = 20000
};

bool block_table_init(struct block_table *table)
{
    return SYSTEM_CALL(madvise, table, sizeof *table, MADV_WIPEONFORK) == 0;
}

static struct block_shard *shard_of(struct block_table *table, uintptr_t address)
{
    return &table->shards[(mix_bits(address) >> 48) % BLOCK_SHARDS];
}

/* Sleeping, unlike yielding, lets a holder of lower priority run. */
static void lock(struct block_shard *shard)
{
    for (unsigned tries = 0; shard->locked || atomic_exchange(&shard->locked, true); tries++)
        if (tries > SPINS)
            SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
}

static void unlock(struct block_shard *shard)
{
    atomic_store_explicit(&shard->locked, false, memory_order_release);
}

static void adjust_filter(struct block_table *table, uintptr_t address, int change)
{
    _Atomic uint8_t *count = &table->filter[block_filter_index(address)];
    for (uint8_t old = *count;
         old != UINT8_MAX && !atomic_compare_exchange_weak(count, &old, (uint8_t)(old + change));)
        continue;
}

/* Where the address is, or the free slot where it would go. */
static size_t position_of(const struct block *blocks, size_t capacity, uintptr_t address)
{
    size_t position = mix_bits(address) & (capacity - 1);
    while (blocks[position].id && blocks[position].address != address)
        position = (position + 1) & (capacity - 1);
    return position;
}

static bool resize(struct block_shard *shard, size_t capacity)
{
    struct block *blocks = machine_map_private(capacity * sizeof *blocks);
    if (!blocks)
        return false;
    SYSTEM_CALL(madvise, blocks, capacity * sizeof *blocks, MADV_DONTFORK);
    for (size_t i = 0; i < shard->capacity; i++)
        if (shard->blocks[i].id)
            blocks[position_of(blocks, capacity, shard->blocks[i].address)] = shard->blocks[i];
    if (shard->blocks)
        SYSTEM_CALL(munmap, shard->blocks, shard->capacity * sizeof *blocks);
    shard->blocks = blocks;
    shard->capacity = capacity;
    return true;
}

bool block_table_put(struct block_table *table, struct block block)
{
    struct block_shard *shard = shard_of(table, block.address);
    lock(shard);
    bool has_room = shard->count * 2 < shard->capacity ||
                    resize(shard, shard->capacity ? shard->capacity * 2 : SMALLEST_SHARD);
    if (has_room) {
        shard->blocks[position_of(shard->blocks, shard->capacity, block.address)] = block;
        shard->count++;
        adjust_filter(table, block.address, 1);
    }
    unlock(shard);
    return has_room;
}

/* Linear probing: the entries after the hole are reinserted, so that no search stops there. */
static void remove_at(struct block_table *table, struct block_shard *shard, size_t position)
{
    struct block *blocks = shard->blocks;
    adjust_filter(table, blocks[position].address, -1);
    blocks[position].id = 0;
    shard->count--;
    while (blocks[position = (position + 1) & (shard->capacity - 1)].id) {
        struct block moved = blocks[position];
        blocks[position].id = 0;
        blocks[position_of(blocks, shard->capacity, moved.address)] = moved;
    }
}

static void shrink_and_unlock(struct block_shard *shard)
{
    while (shard->capacity > SMALLEST_SHARD && shard->count * 16 < shard->capacity &&
           resize(shard, shard->capacity / 2))
        continue;
    unlock(shard);
}

uint64_t block_table_take(struct block_table *table, uintptr_t address)
{
    struct block_shard *shard = shard_of(table, address);
    if (!block_table_may_hold(table, address) || !shard->count)
        return 0;
    lock(shard);
    size_t position = position_of(shard->blocks, shard->capacity, address);
    uint64_t id = shard->blocks[position].id;
    if (id)
        remove_at(table, shard, position);
    shrink_and_unlock(shard);
    return id;
}

void block_table_take_range(struct block_table *table, uintptr_t start, size_t size,
                            void (*taken)(uint64_t id))
{
    for (struct block_shard *shard = table->shards; shard < table->shards + BLOCK_SHARDS; shard++) {
        if (!shard->count)
            continue;
        lock(shard);
        for (size_t position = 0; position < shard->capacity; position++) {
            const struct block *block = &shard->blocks[position];
            while (block->id && block->address - start < size) {
                taken(block->id);
                remove_at(table, shard, position);
            }
        }
        shrink_and_unlock(shard);
    }
}

void block_table_empty(struct block_table *table)
{
    for (struct block_shard *shard = table->shards; shard < table->shards + BLOCK_SHARDS; shard++)
        if (shard->blocks)
            SYSTEM_CALL(munmap, shard->blocks, shard->capacity * sizeof *shard->blocks);
    machine_zero_pages(table, sizeof *table);
}
