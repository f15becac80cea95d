/* Claims and grows the calling thread's event ring: see wire/events.h. Signal-safe. */
#pragma once

#include "runtime/core/extents.h"

enum {
    /* The most slots prepared at once. A short-lived thread touches one page; a busy one rarely
     * stops. */
    LONGEST_STRETCH = 4096
};

struct thread_ring {
    uint64_t head;       /* a hint: no word before this position is empty */
    uint64_t fast_limit; /* `limit`, or 0 to force the slow path, as after a loss */
    uint64_t owner;
    uint64_t *words; /* these two are of the last generation; see event_ring_last_generation */
    uint64_t mask;
    uint64_t time_high; /* the high half of the time, as last written */
    uint64_t limit;     /* the position after the last prepared slot */
    uint32_t stream;    /* 0 until the ring is claimed */
    uint32_t tid;
    uint64_t reported_lost;
    struct extent_view first;
    struct ring_growth *growth; /* NULL while the first generation is the only one */
};

struct ring_words {
    uint64_t *words;
    uint64_t mask;
};

/*
 * A signal handler may grow the ring between the two loads. In this order, the worst case is the
 * smaller mask with the larger generation, which stays within bounds.
 */
static inline struct ring_words event_ring_last_generation(const struct thread_ring *ring)
{
    uint64_t mask = ring->mask;
    atomic_signal_fence(memory_order_acquire);
    return (struct ring_words){.words = ring->words, .mask = mask};
}

static inline uint64_t *event_ring_word(const struct thread_ring *ring, uint64_t position)
{
    struct ring_words last = event_ring_last_generation(ring);
    return &last.words[position & last.mask];
}

/*
 * The recorder's core has read the slots that are prepared next, so their cache lines have to be
 * fetched back. Asked for now, they come while this core is reading the clock.
 */
static inline void event_ring_prefetch(const struct thread_ring *ring, uint64_t position)
{
    machine_prefetch_for_write(&ring->words[(position + LONGEST_STRETCH) & ring->mask]);
}

#pragma GCC visibility push(hidden)
#ifdef INJECTED
__attribute__((const)) struct thread_ring *injected_ring(void);
#define event_ring (*injected_ring())
#else
extern THREAD_LOCAL struct thread_ring event_ring;
#endif
/* A private copy of the session's, which the program is less likely to overwrite. */
extern struct event_settings event_settings;
#pragma GCC visibility pop

/* This thread's event stream, or 0 if it has no ring. One inherited through fork does not count. */
static inline uint64_t event_ring_stream(void)
{
    return event_ring.owner == connection_owner() ? event_ring.stream : 0;
}

static inline struct event_ring_header *event_ring_header(void)
{
    return event_ring.first.header;
}

/* Call it with signals blocked. False if none is free. */
bool event_ring_claim(struct session *session);
/* Prepares `count` words from the head on. False if the event has to be dropped. */
bool event_ring_make_room(struct session *session, size_t count);
/* Gives the ring back. */
void event_ring_close(void);
/* For a ring that no code can be writing to any more. The recorder is not told. */
void event_ring_unmap(struct thread_ring *ring);
/* For a writer with no room. Under --on-full=wait, it sleeps briefly and returns true to retry. */
bool event_ring_wait(const struct session *session);
