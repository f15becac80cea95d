#include "runtime/injected/heap_threads.h"

#include "runtime/core/host.h"
#include "runtime/heap/heap_sampler.h"
#include "runtime/heap/heap_slots.h"
#include "runtime/injected/lanes.h"

enum {
    SLOT_PROBES = 64,
    SLOTS_SIZE = sizeof(struct heap_slot) * HEAP_SLOTS,
    PAGES = SLOTS_SIZE / SMALLEST_PAGE,
    SLOTS_IN_PAGE = SMALLEST_PAGE / sizeof(struct heap_slot),
};

struct heap_slot *heap_slots;

/* Which pages have ever had a ring. To read the others would lengthen the pause of a detach. */
static bool is_page_used[PAGES];
/* For threads that find no slot. It is always busy, so their samples are counted as lost. */
static struct heap_slot shared_slot = {.state.is_busy = true};
struct heap_slot *_Atomic heap_likely_slot = &shared_slot;

struct heap_thread *injected_heap_thread(void)
{
    uint64_t key = machine_thread_pointer();
    for (uint64_t probe = 0; heap_slots && probe < SLOT_PROBES; probe++) {
        struct heap_slot *slot = heap_slot_at(key, probe);
        uint64_t held = slot->key;
        if (held == key || (!held && atomic_compare_exchange_strong(&slot->key, &held, key)))
            return &slot->state;
    }
    return &shared_slot.state;
}

bool host_has_started(void)
{
    return injection.is_active;
}

bool host_start(void)
{
    lanes_join();
    return connection_session() != NULL;
}

/*
 * libc gives a new thread the thread pointer of a dead one, and so its slot. The countdown and the
 * tally are as good as new ones. The ring is not: the recorder frees it when its thread ends.
 */
void host_check_heap_ring(void)
{
    struct heap_slot *slot = (struct heap_slot *)&this_heap;
    uint32_t tid = (uint32_t)machine_thread_id();
    if (slot->tid != tid)
        extent_unmap(&slot->state.writer.view);
    slot->tid = tid;
    atomic_store_explicit(&heap_likely_slot, slot, memory_order_relaxed);
    is_page_used[(slot - heap_slots) / SLOTS_IN_PAGE] = true;
}

void heap_threads_start(void)
{
    heap_slots = heap_slots ?: machine_map_private(SLOTS_SIZE);
    if (!heap_slots) {
        connection_report(TROUBLE_NO_HEAP);
        return;
    }
    /* A forked child's rings and tallies must not be its parent's. */
    SYSTEM_CALL(madvise, heap_slots, SLOTS_SIZE, MADV_WIPEONFORK);
    heap_sampler_start();
}

void heap_threads_stop(void)
{
    if (!heap_slots)
        return;
    heap_sampler_stop();
    for (size_t page = 0; page < PAGES; page++)
        for (size_t i = 0; is_page_used[page] && i < SLOTS_IN_PAGE; i++)
            extent_unmap(&heap_slots[page * SLOTS_IN_PAGE + i].state.writer.view);
    machine_zero_pages(heap_slots, SLOTS_SIZE);
    shared_slot.state = (struct heap_thread){.is_busy = true};
}
