/* What the two ways of following threads share: see wait_source.h. */
#pragma once

#include "base/clock.h"
#include "capture/waits/wait_log.h"

/* A share of the recorder's time. */
struct time_budget {
    int64_t left_ns;
    int64_t most_ns; /* that can be saved up */
    double share;
};

struct watch {
    struct followed followed;
    struct site_reader reader;
    struct wait_log log;
    int64_t horizon_ns; /* of this round */
    int64_t gap_ns;     /* between the last two looks */
    /* Waits that have lasted matter most, so a flood of short ones cannot use up their time. */
    struct time_budget for_short_waits;
    struct time_budget for_long_waits;
    struct time_budget for_new_threads;
    struct time_budget for_holders;
    int64_t look_until_ns; /* the rings must be drained again soon */
    /* Until then, a Go program has so many goroutines that each is seen far less often than a
     * thread. */
    int64_t go_crowded_until_ns;
};

enum {
    NEW_THREAD_LOOKS = 4, /* to see it start, read it, find it dormant, and find it so again */
    CROWD = 128,          /* with this many threads, a round of them all takes a while */
};

#define LONG_WAIT_NS (20 * MILLISECOND)

static inline void time_budget_refill(struct time_budget *budget, int64_t elapsed_ns)
{
    budget->left_ns =
        LESSER(budget->left_ns + (int64_t)((double)elapsed_ns * budget->share), budget->most_ns);
}

/* Returns the time now. More than a little is time in which the recorder was not running. */
static inline int64_t time_budget_charge(struct time_budget *budget, int64_t since_ns)
{
    int64_t now_ns = monotonic_ns();
    budget->left_ns -= LESSER(now_ns - since_ns, MILLISECOND / 2);
    return now_ns;
}

/* For reading a thread whose wait has lasted long. */
static inline struct time_budget *watch_budget_for_long(struct watch *watch,
                                                        const struct followed_thread *thread)
{
    return thread->long_looks < NEW_THREAD_LOOKS ? &watch->for_new_threads : &watch->for_long_waits;
}

static inline enum probe_result watch_read(struct watch *watch, struct followed_thread *thread)
{
    wait_site_destroy(TAKE(thread->sighting.site));
    return site_reader_read(&watch->reader, &thread->process->readable, &thread->readable,
                            &thread->sighting);
}
