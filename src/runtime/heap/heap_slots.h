/* Where the injected library, which has no TLS, keeps each thread's state: see
 * injected/heap_threads.c. */
#pragma once

#include "runtime/heap/heap_thread.h"

enum {
    HEAP_SLOT_BITS = 13,
    HEAP_SLOTS = 1 << HEAP_SLOT_BITS,
};

struct heap_slot {
    _Alignas(128) struct heap_thread state;
    _Atomic uint64_t key; /* the thread pointer */
    uint32_t tid;         /* that claimed the ring */
};

extern __attribute__((visibility("hidden"))) struct heap_slot *heap_slots;
/*
 * That of the last thread to take a sample, which is likely the one that allocates most. Its
 * address is known without the hash, which the stores to a slot would otherwise wait for.
 */
extern __attribute__((visibility("hidden"))) struct heap_slot *_Atomic heap_likely_slot;

static inline struct heap_slot *heap_slot_at(uint64_t key, uint64_t probe)
{
    return &heap_slots[((key * 0x9e3779b97f4a7c15U >> (64 - HEAP_SLOT_BITS)) + probe) % HEAP_SLOTS];
}

/* `this_heap` if that can be found without a search, and otherwise NULL. */
static inline struct heap_thread *heap_thread_at_hand(void)
{
    uint64_t key = machine_thread_pointer();
    struct heap_slot *slot = atomic_load_explicit(&heap_likely_slot, memory_order_relaxed);
    if (__builtin_expect(slot->key == key, true))
        return &slot->state;
    if (__builtin_expect(!heap_slots, false))
        return NULL;
    slot = heap_slot_at(key, 0);
    return __builtin_expect(slot->key == key, true) ? &slot->state : NULL;
}
