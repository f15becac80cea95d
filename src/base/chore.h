/* Work that is repeated as often as a small share of its thread's time allows. */
#pragma once

#include "base/clock.h"
#include "base/memory.h"

struct chore_pace {
    int64_t rarity; /* it takes one part in so many of the time */
    int64_t shortest_rest_ns;
    int64_t longest_rest_ns;
};

/* Zeroed, it is due. */
struct chore {
    int64_t due_ns;
    int64_t began_at_cpu_ns;
    int64_t last_cost_ns;
};

static inline void chore_begin(struct chore *chore)
{
    chore->began_at_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Goes by the lesser of the last two costs. A thread's clock also counts interrupts, and time that
 * a virtual machine's host takes, and one such delay would else be multiplied by the rarity.
 */
static inline int64_t chore_rest_after(struct chore *chore, int64_t cost_ns, struct chore_pace pace)
{
    int64_t rest_ns = LESSER(cost_ns, chore->last_cost_ns) * pace.rarity;
    chore->last_cost_ns = cost_ns;
    return GREATER(pace.shortest_rest_ns, LESSER(rest_ns, pace.longest_rest_ns));
}

static inline void chore_end(struct chore *chore, struct chore_pace pace)
{
    int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - chore->began_at_cpu_ns;
    chore->due_ns = monotonic_ns() + chore_rest_after(chore, cost_ns, pace);
}
