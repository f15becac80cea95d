/*
 * Keeps count of the CPU time that each thread of a process has used and that no sample stands for
 * yet, which the thread is said to owe.
 *
 * Most threads of a large process sleep, and reading them all at every look would cost too much. So
 * only those that ran lately are read. The process's CPU clock is the sum of its threads', and when
 * it has advanced more than theirs, another thread has woken or started, and all are read again.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "capture/waits/thread_probe.h"

struct runner {
    struct thread_probe probe;
    struct schedstat counts;
    int64_t owed_ns;
    int64_t ran_at_ns; /* when it was last seen to have run */
    size_t copy_size;  /* how much of its stack a sample needs; 0 until that is known */
    bool is_listed;
};

/* Set the pid, and zero the rest. */
struct runners {
    pid_t pid;
    struct map by_tid;
    VECTOR(struct runner *) lively;
    int64_t clock_ns;
    int64_t unexplained_ns;
};

/* What the threads have used so far is not owed. */
void runners_start_from_now(struct runners *runners);
/* False if none has run since the last time. */
bool runners_read(struct runners *runners, int64_t now_ns);
/* NULL if it has ended. */
struct runner *runners_find(const struct runners *runners, pid_t tid);
/* By all threads, sleepers too, whose next samples will stand for it. */
int64_t runners_owed_ns(const struct runners *runners);
void runners_deinit(struct runners *runners);
