/*
 * What the preloaded library keeps for each thread, the injected one keeps in a lane, and finds by
 * a key. A thread's key is its thread pointer, and it has its lane for life. A goroutine's is its
 * address, and it has one while it is inside a root.
 */
#pragma once

#include "runtime/calls/shadow.h"
#include "runtime/event_ring.h"
#include "wire/injection.h"

struct lane {
    _Alignas(64) _Atomic uint64_t holder; /* a key, or 0 */
    uint64_t owner;                       /* the connection that the rest is for */
    uint64_t goroutine;                   /* these two as the stream last had them */
    uint64_t go_thread;
    struct thread_ring ring;
    struct shadow_stack calls;
    uint64_t last_handover; /* an event's id */
    uint32_t tid;
    const uint32_t *tid_word; /* where libc keeps it, if that was found */
};

struct lane_link {
    _Atomic uint64_t key;
    struct lane *lane; /* the last that it had */
};

enum {
    LANES = EVENT_SLOTS,
    LANE_LINKS = 1 << 20,
    LINK_PROBES = 128,
};

#pragma GCC visibility push(hidden)
extern struct lane_link lane_links[LANE_LINKS];
extern struct lane lanes[LANES];
/* The recorder may rewrite its request at any time, so this is a copy. */
extern struct go_layout go_layout;
#pragma GCC visibility pop
EXPORTED extern struct injection injection __asm__(INJECTION_SYMBOL);

/* NULL if it has none, or if none can be added. Goroutines that are near each other share pages. */
static inline struct lane_link *lane_link_of(uint64_t key, bool may_add)
{
    uint64_t first = (key >> 8) + (key >> 28) * 0x9e37;
    for (uint64_t probe = 0; probe < LINK_PROBES; probe++) {
        struct lane_link *link = &lane_links[(first + probe * (probe + 1) / 2) % LANE_LINKS];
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
/* Empties a lane that was of another thread or connection. */
void lane_reset(struct lane *lane);
/* Frees the lanes that goroutines held for an earlier recorder. */
void lanes_release_all(void);
bool lanes_have_stubs_in_use(void);
