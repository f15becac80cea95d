/* Finds the processes that run without joining the session, and says what is missing from them. */
#pragma once

#include "capture/session/refusals.h"
#include "capture/session/shared_pool.h"

struct unfollowed {
    struct refusals *refusals;
    const struct shared_pool *pool; /* NULL unless dwell started the program */
    uint32_t arrivals_read;
    struct map joined_ns;        /* a pid to when it last joined */
    int64_t blind_until_ns;      /* a process that began before this may have joined unseen */
    struct map waiting_since_ns; /* a pid and its exec, to when a scan first found it outside */
    struct map explained;        /* the processes that scans have reported */
    u32_vector descendants;
    int64_t listed_ns;
    int64_t scan_at_ns;
};

/* Call it often. Unless perf events tell of each exec, it looks at the processes in /proc. */
void unfollowed_poll(struct unfollowed *unfollowed);
/* For a process that has ended, or at the end: gives notice if its last program did not join. */
void unfollowed_check(struct unfollowed *unfollowed, const struct process *process);
void unfollowed_deinit(struct unfollowed *unfollowed);
