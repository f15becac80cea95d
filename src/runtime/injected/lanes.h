/*
 * What the preloaded library keeps for each thread, the injected one keeps in a lane, and finds by
 * a key. A thread's key is its thread pointer, and it has its lane for life. A goroutine's is its
 * address, and it has one while it is inside a root.
 */
#pragma once

#include "runtime/calls/shadow.h"
#include "runtime/core/event_ring.h"
#include "wire/injection.h"

struct lane {
    _Alignas(64) _Atomic uint64_t holder; /* a key, or 0 */
    uint64_t owner;                       /* the connection that the rest is for */
    uint64_t goroutine;                   /* these two as the stream last had them */
    uint64_t go_thread;
    struct thread_ring ring;
    struct shadow_stack calls;
    uint64_t last_handover; /* an event's id */
    _Atomic uint32_t tid; /* 0 for a goroutine's. Whoever takes it from a dead thread swaps this */
    const uint32_t *tid_word; /* where libc keeps it, if that was found */
};

struct lane_link {
    _Atomic uint64_t key;
    struct lane *lane; /* the last that it had */
};

enum {
    LANES = 8192,
    LINK_PROBES = 128,
};

#pragma GCC visibility push(hidden)
/* A hash table. While no recorder is attached, it is one link that stays empty. */
extern struct lane_link *lane_links;
extern uint64_t lane_link_mask;
/* The recorder may rewrite its request at any time, so this is a copy. */
extern struct go_layout go_layout;
#pragma GCC visibility pop
EXPORTED extern struct injection injection __asm__(INJECTION_SYMBOL);

/* NULL if it has none, or if none can be added. Goroutines that are near each other share pages. */
static inline struct lane_link *lane_link_of(uint64_t key, bool may_add)
{
    uint64_t first = (key >> 8) + (key >> 19) * 0x9e37;
    for (uint64_t probe = 0; probe < LINK_PROBES; probe++) {
        struct lane_link *link = &lane_links[(first + probe * (probe + 1) / 2) & lane_link_mask];
        uint64_t held = atomic_load_explicit(&link->key, memory_order_relaxed);
        if (held == key)
            return link;
        if (!held && !may_add)
            return NULL;
        if (!held && (atomic_compare_exchange_strong(&link->key, &held, key) || held == key))
            return link;
    }
    return NULL;
}

/* Holds the link's last lane again, or else a free one. NULL, and said, if there is none. */
struct lane *lane_take(struct lane_link *link);
/* Readies a lane that is new, or whose memory has been given back. */
void lane_reset(struct lane *lane);

/* These are called while all threads are stopped, and none is in this library. */
bool lanes_map(void);
void lanes_unmap_all(void);
/* After lanes_unmap_all: whether a thread may yet return, or unwind, through a return stub. */
bool lanes_have_stubs_in_use(void);
