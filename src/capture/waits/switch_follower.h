/*
 * Follows threads by the kernel's record of each context switch, which needs no privilege.
 *
 *   the thread    ── runs ──┤ blocked ····················│ runnable ├── runs ──
 *   records                OUT                                      IN
 *   /proc                          └ a sighting ┘                      └ schedstat
 *
 * The records give each wait's beginning and end, and so tell whether a sighting fell within one.
 * They do not say when the thread was woken. But schedstat has the sum of its time on run queues,
 * and what preemptions do not explain of that is taken from the ends of its latest waits. So is
 * the time that an idle processor takes to start the thread, which the kernel counts as CPU time.
 */
#pragma once

#include "capture/perf/perf_events.h"
#include "capture/waits/watch.h"

/* Zeroed but for its events, it is ready. */
struct switch_follower {
    struct perf_events events;
    struct watch *watch;
    bool keeps_all_waits; /* as requests need. Otherwise the shortest only add to a pool */
    u32_vector woken;     /* threads with waits that have ended in this round */
    u32_vector unread;    /* threads that may be blocked with no sighting, in order of time */
    u32_vector sighted;
    u32_vector cut_off; /* processes that the kernel has stopped reporting on, and that live on */
};

/* Takes the records up to the horizon, and books the waits that they show. */
void switch_follower_drain(struct switch_follower *follower);
/* Drops the records, as some are missing. */
void switch_follower_discard(struct switch_follower *follower);
/* Reads the sites of blocked threads, as far as the budgets allow. */
void switch_follower_look(struct switch_follower *follower);
/* From `since_ns` on, records tell of a thread that was polled, and is blocked or not. */
void switch_follower_adopt(struct switch_follower *follower, struct followed_thread *thread,
                           int64_t since_ns, bool is_blocked);
/* Books the thread's time up to then, and leaves it to be polled. */
void switch_follower_release(struct switch_follower *follower, struct followed_thread *thread,
                             int64_t now_ns);
/* Books all its time up to the horizon, and retires it. */
void switch_follower_finish(struct switch_follower *follower, struct followed_thread *thread);
void switch_follower_deinit(struct switch_follower *follower);
