#include "runtime/api/open_spans.h"

#include "runtime/core/sparse_array.h"

enum {
    FIRST_SLOTS = 1 << 12,
    MAX_SLOTS = 1 << 18,
    /* A thread takes slots from one group of this many while it can, to avoid false sharing. */
    NEIGHBOURS = 64,
    MAX_PROBES = 256,
};

static SPARSE_ARRAY(_Atomic uint64_t, MAX_SLOTS) ids;
static _Atomic uint32_t slots = FIRST_SLOTS;
static _Atomic uint32_t areas_taken;
static THREAD_LOCAL uint32_t next_slot;

static uint32_t take_slot(uint64_t id, uint32_t slot_count)
{
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        uint32_t slot = next_slot;
        if (slot % NEIGHBOURS == 0)
            slot = areas_taken++ * NEIGHBOURS % slot_count + 1;
        next_slot = slot + 1;
        _Atomic uint64_t *held = sparse_array_get(&ids, slot);
        if (held && !*held && atomic_compare_exchange_strong(held, &(uint64_t){0}, id))
            return slot;
    }
    return 0;
}

uint32_t open_spans_add(uint64_t id)
{
    for (uint32_t count = slots;; count = slots) {
        uint32_t slot = take_slot(id, count);
        if (slot || count == MAX_SLOTS)
            return slot;
        /* The search goes on in the half that is new. */
        if (atomic_compare_exchange_strong(&slots, &count, 2 * count))
            areas_taken = count / NEIGHBOURS;
    }
}

bool open_spans_has(uint32_t slot, uint64_t id)
{
    const _Atomic uint64_t *held = sparse_array_find(&ids, slot);
    return held && *held == id;
}

bool open_spans_remove(uint32_t slot, uint64_t id)
{
    _Atomic uint64_t *held = sparse_array_find(&ids, slot);
    if (!held || !atomic_compare_exchange_strong(held, &id, 0))
        return false;
    if (slot < next_slot && slot / NEIGHBOURS == next_slot / NEIGHBOURS)
        next_slot = slot;
    return true;
}
