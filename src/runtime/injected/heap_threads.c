#include "runtime/injected/heap_threads.h"

#include "runtime/core/host.h"
#include "runtime/heap/heap_sampler.h"
#include "runtime/injected/lanes.h"
#include "runtime/injected/machine.h"

enum {
    SLOT_BITS = 13,
    SLOT_PROBES = 64,
};

struct slot {
    _Alignas(128) _Atomic uint64_t key; /* the thread pointer */
    struct heap_thread state;
    uint32_t tid; /* that claimed the ring */
};

/* NULL unless the heap is being sampled. */
static struct slot *slots;

enum {
    SLOTS_SIZE = sizeof *slots << SLOT_BITS,
    PAGES = SLOTS_SIZE / SESSION_PAGE,
    SLOTS_IN_PAGE = SESSION_PAGE / sizeof *slots,
};

/* Which pages have ever had a ring. To read the others would lengthen the pause of a detach. */
static bool is_page_used[PAGES];
/* For threads that find no slot. It is always busy, so their samples are counted as lost. */
static struct slot shared_slot = {.state.is_busy = true};

static struct slot *slot_at(uint64_t key, uint64_t probe)
{
    return &slots[((key * 0x9e3779b97f4a7c15U >> (64 - SLOT_BITS)) + probe) % (1 << SLOT_BITS)];
}

__attribute__((noinline)) static struct slot *find_slowly(uint64_t key)
{
    for (uint64_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slot_at(key, probe);
        uint64_t held = slot->key;
        if (held == key || (!held && atomic_compare_exchange_strong(&slot->key, &held, key)))
            return slot;
    }
    return &shared_slot;
}

struct heap_thread *injected_heap_thread(void)
{
    if (__builtin_expect(!slots, false))
        return &shared_slot.state;
    uint64_t key = machine_thread_word(0);
    struct slot *slot = slot_at(key, 0);
    return &(__builtin_expect(slot->key == key, true) ? slot : find_slowly(key))->state;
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
    struct slot *slot = (struct slot *)((char *)&this_heap - offsetof(struct slot, state));
    uint32_t tid = (uint32_t)machine_thread_id();
    if (slot->tid != tid)
        extent_unmap(&slot->state.writer.view);
    slot->tid = tid;
    is_page_used[(slot - slots) / SLOTS_IN_PAGE] = true;
}

void heap_threads_start(void)
{
    slots = slots ?: machine_map_private(SLOTS_SIZE);
    if (!slots) {
        connection_report(TROUBLE_NO_HEAP);
        return;
    }
    /* A forked child's rings and tallies must not be its parent's. */
    SYSTEM_CALL(madvise, slots, SLOTS_SIZE, MADV_WIPEONFORK);
    heap_sampler_start();
}

void heap_threads_stop(void)
{
    if (!slots)
        return;
    heap_sampler_stop();
    for (size_t page = 0; page < PAGES; page++)
        for (size_t i = 0; is_page_used[page] && i < SLOTS_IN_PAGE; i++)
            extent_unmap(&slots[page * SLOTS_IN_PAGE + i].state.writer.view);
    SYSTEM_CALL(munmap, slots, SLOTS_SIZE);
    slots = NULL;
    shared_slot.state = (struct heap_thread){.is_busy = true};
}
