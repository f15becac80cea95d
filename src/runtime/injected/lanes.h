/*
 * Lanes: per-thread state for a library that cannot use TLS.
 *
 * The problem. A hook needs an event ring and a shadow stack of the current thread's own. The
 * preloaded library keeps them in TLS. The injected library was not loaded by the dynamic loader,
 * so it has no TLS block, and it is not told when threads start, exit or fork. In Go the state must
 * also follow the goroutine from thread to thread, and goroutines are too many to have a ring each.
 *
 * The approach. A lane is one ring and one shadow stack, in a fixed array. A hook reads a key from
 * TLS that the program itself maintains, and looks that up in a hash table of links. The key is the
 * thread pointer, or in Go the address of the current runtime.g.
 *
 *   key               lane_links              lanes
 *                   +-------+------+        +------------+------+-------+
 *   %fs:0, or g --> | key A | lane-+------> | holder = A | ring | calls |
 *                   | key B | lane-+--.     +------------+------+-------+
 *                   | key C | lane-+--+---> | holder = C | ring | calls |
 *                   +-------+------+        +------------+------+-------+
 *
 * A link names the last lane that its key had. Here B has released its lane and C has taken it.
 * `event_ring` and `shadow` are macros for this lookup, so core/ and calls/ compile unchanged.
 *
 * A thread takes a lane at its first hook and keeps it. The lane is freed when the thread is found
 * to be dead. libc may give a new thread a dead one's thread pointer, so the lookup also checks the
 * thread id in libc's thread control block (TCB).
 *
 * A goroutine takes a lane when it enters a root, and releases it when it leaves the outermost one.
 * The ring stays with the lane, so one event stream carries several goroutines in turn, and an
 * EVENT_GOROUTINE marks each change of goroutine or thread.
 *
 * What must stay true:
 * - A lane has one holder, which takes it by compare-and-swap. That gives each ring one writer.
 * - A link is only a hint until the lane's `holder` has been compared with the key.
 * - Links are not removed while a recorder is attached, so lookups need no lock.
 * - A lane whose `owner` is not connection_owner() dates from before a fork, or is unused. It must
 *   be set up again before anything is written.
 * - A lookup always gives something usable. When lanes run out, a thread gets `stopped_lane`, whose
 *   hooks do nothing, and the recorder warns.
 */
#pragma once

#include "runtime/calls/shadow.h"
#include "runtime/core/event_ring.h"
#include "wire/injection.h"

struct lane {
    _Alignas(64) _Atomic uint64_t holder; /* a key, or 0 */
    uint64_t owner;                       /* the connection_owner() that it was set up under */
    /* the goid and the runtime.m at the last EVENT_GOROUTINE */
    uint64_t goroutine;
    uint64_t go_thread;
    struct thread_ring ring;
    struct shadow_stack calls;
    uint64_t last_handover; /* the id of that EVENT_GOROUTINE */
    /* 0 in Go. To take over or free a dead thread's lane, first win a compare-and-swap on this. */
    _Atomic uint32_t tid;
    /* The words of libc's TCB that may be the thread id, and then NULLs. */
    const uint32_t *tid_words[MACHINE_THREAD_ID_MATCHES];
};

struct lane_link {
    _Atomic uint64_t key;
    struct lane *lane; /* the last one that this key held */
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

/*
 * The key's link; NULL if it has none and none is added. The hash keeps nearby goroutines on the
 * same page of the table, so that few pages are touched.
 */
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

/*
 * Takes the link's last lane, or else any free one. If there is none, reports it and returns NULL.
 */
struct lane *lane_take(struct lane_link *link);
/* Readies a lane that is new, or whose memory has been given back. */
void lane_reset(struct lane *lane);

/* Gives the calling thread a lane. In a forked child, that also connects the process. */
void lanes_join(void);

/* These are called while all threads are stopped, and none is in this library. */
bool lanes_map(void);
void lanes_unmap_all(void);
/* After lanes_unmap_all: whether a thread may yet return, or unwind, through a return stub. */
bool lanes_have_stubs_in_use(void);
