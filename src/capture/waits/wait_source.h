/*
 * Records the time in which threads do not run, with no privilege and without stopping any.
 *
 * The problem. The kernel will sample a thread as it blocks only for root, and a signal would end
 * the very wait that it is to measure.
 *
 * The approach. A blocked thread's stack stands still, so it can be read from outside. A few
 * hundred times a second, at random, this source takes a look at the threads that have blocked
 * (wait_site.h). When each wait began and ended is known in one of two ways:
 *
 *   switch records ──── too many, or lost ────→ polling /proc
 *   (switch_follower.h) ←─── some seconds later ─── (poller.h)
 *
 * Each record costs the program some time, so where it does little but switch they are turned off.
 * Polling costs it nothing, and is all there is where perf events are denied. Both give their waits
 * to wait_log.h.
 *
 * What must stay true:
 * - Every moment of a thread's life is either time that it ran, or is booked once as a wait.
 * - A site is used only if the thread is known not to have run while it was read.
 * - All looking is paid for from budgets. With many threads, each is looked at less often, and
 *   totals stay right.
 */
#pragma once

#include "capture/waits/newcomers.h"

/* Zeroed, it records nothing. */
struct wait_source {
    struct watch watch;
    struct switch_follower follower;
    struct poller poller;
    struct newcomers newcomers;
    u32_vector first_pids;
    void (*say)(const char *line);

    bool follows_switches;
    bool polled_in_batch; /* for want of switch records */
    bool has_cut_off;     /* some processes are polled even while it follows switches */
    int64_t changed_ns;   /* when it last began or ceased to follow switches */
    int64_t pause_ns;     /* twice the time before it next tries to */
    int64_t window_ns;    /* when it began to count records */
    uint64_t window_bytes;

    int64_t looked_ns;
    int64_t stirred_ns; /* when a thread last switched, or needed a look */
    int64_t next_look_ns;
    int64_t kept_up_ns;
    bool has_runner;       /* at that upkeep; it may run on with no switch */
    uint64_t opened_batch; /* one more than the last in which open waits were given samples */
    bool is_finishing;
    bool has_explained_denial;
};

/*
 * Call one of these two first. Nearly all of a Go program's switches are its scheduler's, which are
 * no waits, so there polling is better. It also polls if there can be no perf events.
 */
void wait_source_await_exec(struct wait_source *source, pid_t pid, bool wants_switches);
void wait_source_attach(struct wait_source *source, const u32_vector *pids, bool wants_switches);
/* False, with a notice, if this kernel cannot tell of waits. `period_ns` is between looks. */
bool wait_source_start(struct wait_source *source, struct collector *collector, int64_t period_ns,
                       bool is_launched);
/* For a running process that joins the recording later. */
void wait_source_add_process(struct wait_source *source, pid_t pid);
/* `has_events`: the program marks spans or requests. */
void wait_source_drain(struct wait_source *source, bool has_events);
void wait_source_keep_up(struct wait_source *source);
/* The next drain ends every wait. */
void wait_source_finish(struct wait_source *source);
void wait_source_deinit(struct wait_source *source);
