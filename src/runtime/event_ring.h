/* The calling thread's ring of events: claiming it, and making room in it. Signal-safe. */
#pragma once

#include "runtime/connection.h"

struct thread_ring {
    uint64_t head;       /* a hint: no word before this position is empty */
    uint64_t fast_limit; /* `limit`, or 0 when the next event needs more than one word */
    uint64_t owner;
    uint64_t *words;
    uint64_t mask;
    uint64_t time_high; /* as the last time word has it */
    uint64_t limit;     /* of the prepared words */
    uint64_t stream;    /* 0 until the ring is claimed */
    uint64_t reported_lost;
    struct event_slot *slot;
};

#pragma GCC visibility push(hidden)
#ifdef INJECTED
__attribute__((const)) struct thread_ring *injected_ring(void);
#define event_ring (*injected_ring())
#else
extern THREAD_LOCAL struct thread_ring event_ring;
#endif
/* A copy, which the program is less likely to write over. */
extern struct event_settings event_settings;
#pragma GCC visibility pop

/* Not 0 if this thread has a ring, and not just its parent's from before a fork. */
static inline uint64_t event_ring_stream(void)
{
    return event_ring.owner == connection_owner() ? event_ring.stream : 0;
}

/* Call it with signals blocked. False if none is free. */
bool event_ring_claim(struct session *session);
/* Prepares `count` words from the head on. False if the event has to be dropped. */
bool event_ring_make_room(struct session *session, size_t count);
/* Gives the ring back. */
void event_ring_close(void);
/* For a caller that was refused: naps and returns true, if it should ask again. */
bool event_ring_wait(const struct session *session);
