/* What /proc tells of one thread without stopping it, read quickly enough to do it all the time. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

/* The scheduler's counts. They are exact while the thread is blocked, and lag otherwise. */
struct schedstat {
    int64_t ran_ns;
    int64_t delay_ns; /* on a run queue */
    uint64_t runs;    /* how often it has been given a processor */
};

enum {
    NO_SYSTEM_CALL = -1 /* it is in a page fault, or stopped */
};

struct blocked_place {
    long call;
    uint64_t arguments[6];
    uint64_t sp;
    uint64_t pc;
};

enum probe_result {
    PROBE_BLOCKED,
    PROBE_RUNNING,   /* or waiting for a processor */
    PROBE_POSTPONED, /* blocked, in code whose mapping is not known yet */
    PROBE_DENIED,
    PROBE_GONE,
};

/* Set the ids, and zero the rest. */
struct thread_probe {
    pid_t pid;
    pid_t tid;
    unsigned reads;
    int descriptors[2]; /* each plus one; a thread that is read often keeps its files open */
};

/* False if the thread has gone. Anyone may read these. */
bool thread_probe_schedstat(struct thread_probe *probe, struct schedstat *counts);
/* It takes the permission that a debugger needs. */
enum probe_result thread_probe_place(struct thread_probe *probe, struct blocked_place *place);
/* R, S, D and so on, or 0 if it has gone. */
char thread_probe_state(const struct thread_probe *probe);
/* Whether the kernel function in which it sleeps has that in its name. */
bool thread_probe_sleeps_in(const struct thread_probe *probe, const char *part);
/* False unless all the bytes could be read. */
bool thread_probe_memory(const struct thread_probe *probe, uint64_t address, void *bytes,
                         size_t size);
/* Closes its files. It can still be used. */
void thread_probe_deinit(struct thread_probe *probe);

/* The text of /proc/PID/task/TID/syscall. False if the thread is running. */
bool blocked_place_parse(const char *text, struct blocked_place *place);
