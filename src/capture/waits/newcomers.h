/*
 * Finds the threads and processes that start while no perf event tells of them.
 *
 * Listing a process's threads at each look would cost too much if it has thousands. But ids are
 * handed out in order, and /proc/loadavg has the latest. So only the new ids are looked at, to see
 * whose they are. A full listing makes up for when that fails.
 */
#pragma once

#include "capture/waits/poller.h"

/* Set the poller, and zero the rest. */
struct newcomers {
    struct poller *poller;
    bool adopts_orphans; /* dwell is a subreaper, so its own children are the program's */
    int loadavg;         /* a descriptor, plus one */
    pid_t last_id;
    int64_t looked_ns;
    u32_vector unborn; /* ids that were handed out, but were not in /proc yet */
    bool has_missed_some;
    int64_t next_listing_ns;
};

/* Has the process's threads polled from now on. */
void newcomers_add_process(struct newcomers *newcomers, pid_t pid);
/* From now on, those that start are looked for. */
void newcomers_begin(struct newcomers *newcomers, bool has_missed_some);
void newcomers_look(struct newcomers *newcomers);
/* A few times a second. */
void newcomers_check(struct newcomers *newcomers);
/* Lists all threads, if some were missed and there is time for it. */
void newcomers_catch_up(struct newcomers *newcomers, bool is_urgent);
void newcomers_deinit(struct newcomers *newcomers);
