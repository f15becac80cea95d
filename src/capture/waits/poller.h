/*
 * Follows threads through /proc alone, where there are no switch records.
 *
 * schedstat says how long a thread has run and been runnable, so the rest of its time it was
 * blocked: totals are exact. It also counts the thread's runs, so one that has the same count is
 * still in the same wait, and long waits are timed to within a look. The time of all others is
 * shared among the waits that were seen (polled_pool.h).
 *
 * A thread that has waited for long is dormant. Those are gone through in turn, within a share of
 * the recorder's time, and not at all while their process's CPU clock stands still.
 */
#pragma once

#include "capture/waits/switch_follower.h"

/* Set the watch, and zero the rest. */
struct poller {
    struct watch *watch;
    struct switch_follower *heir; /* takes each thread that is polled; or NULL */
    u32_vector lively;
    size_t next_lively;
    u32_vector dormant;
    size_t next_dormant;
    int64_t sweep_at_ns; /* when the dormant are next gone through from the start */
    struct time_budget for_dormant;
    u32_vector sighted;
};

/* Polls the thread from now on. Its `settled` is of its `settled_ns`. */
void poller_add(struct poller *poller, struct followed_thread *thread);
/* First in each round: books the sightings of the last, which can now be labelled. */
void poller_book_sightings(struct poller *poller);
/* Polls threads, as far as the budgets allow. */
void poller_look(struct poller *poller);
/* Whether no process has run between then and the last look at its dormant threads. */
bool poller_saw_all_still(const struct poller *poller, int64_t since_ns);
/* For when a batch is closed. */
void poller_settle(struct poller *poller, struct followed_thread *thread);
/* Books all the thread's time up to the horizon, and retires it. */
void poller_finish(struct poller *poller, struct followed_thread *thread);
void poller_deinit(struct poller *poller);
