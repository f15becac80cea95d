#include "runtime/api/open_spans.h"

#include "runtime/machine.h"

enum {
    PLACES = 1 << 18,
    /* A thread uses neighbouring places while it can, so that they stay in its own cache. */
    NEIGHBOURS = 64,
    MAX_PROBES = 256,
};

static _Atomic uint64_t *ids;
static _Atomic uint32_t areas_taken;
static THREAD_LOCAL uint32_t next_place;

void open_spans_init(void)
{
    ids = machine_map_private(PLACES * sizeof *ids);
    SYSTEM_CALL(madvise, ids, ids ? PLACES * sizeof *ids : 0, MADV_WIPEONFORK);
}

uint32_t open_spans_add(uint64_t id)
{
    for (int probe = 0; ids && probe < MAX_PROBES; probe++) {
        uint32_t place = next_place;
        if (place % NEIGHBOURS == 0)
            place = areas_taken++ * NEIGHBOURS % PLACES + 1;
        next_place = place + 1;
        if (!ids[place] && atomic_compare_exchange_strong(&ids[place], &(uint64_t){0}, id))
            return place;
    }
    return 0;
}

bool open_spans_has(uint32_t place, uint64_t id)
{
    return ids[place] == id;
}

bool open_spans_remove(uint32_t place, uint64_t id)
{
    if (!atomic_compare_exchange_strong(&ids[place], &id, 0))
        return false;
    if (place < next_place && place / NEIGHBOURS == next_place / NEIGHBOURS)
        next_place = place;
    return true;
}
