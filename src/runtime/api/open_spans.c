#include "runtime/api/open_spans.h"

#include "runtime/core/sparse_array.h"

enum {
    FIRST_PLACES = 1 << 12,
    MAX_PLACES = 1 << 18,
    /* A thread uses neighbouring places while it can, so that they stay in its own cache. */
    NEIGHBOURS = 64,
    MAX_PROBES = 256,
};

static SPARSE_ARRAY(_Atomic uint64_t, MAX_PLACES) ids;
static _Atomic uint32_t places = FIRST_PLACES;
static _Atomic uint32_t areas_taken;
static THREAD_LOCAL uint32_t next_place;

static uint32_t take_place(uint64_t id, uint32_t place_count)
{
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        uint32_t place = next_place;
        if (place % NEIGHBOURS == 0)
            place = areas_taken++ * NEIGHBOURS % place_count + 1;
        next_place = place + 1;
        _Atomic uint64_t *held = sparse_array_get(&ids, place);
        if (held && !*held && atomic_compare_exchange_strong(held, &(uint64_t){0}, id))
            return place;
    }
    return 0;
}

uint32_t open_spans_add(uint64_t id)
{
    for (uint32_t count = places;; count = places) {
        uint32_t place = take_place(id, count);
        if (place || count == MAX_PLACES)
            return place;
        /* The search goes on in the half that is new. */
        if (atomic_compare_exchange_strong(&places, &count, 2 * count))
            areas_taken = count / NEIGHBOURS;
    }
}

bool open_spans_has(uint32_t place, uint64_t id)
{
    const _Atomic uint64_t *held = sparse_array_find(&ids, place);
    return held && *held == id;
}

bool open_spans_remove(uint32_t place, uint64_t id)
{
    _Atomic uint64_t *held = sparse_array_find(&ids, place);
    if (!held || !atomic_compare_exchange_strong(held, &id, 0))
        return false;
    if (place < next_place && place / NEIGHBOURS == next_place / NEIGHBOURS)
        next_place = place;
    return true;
}
