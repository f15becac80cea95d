/* Tells a lock from a condition, and finds the lock's holder, from a futex wait and its memory. */
#pragma once

#include "capture/session/thread_ids.h"
#include "capture/waits/thread_probe.h"
#include "capture/waits/wait_cause.h"

/* The thread that waits, and how to understand the thread ids that its process stores. */
struct futex_waiter {
    const struct thread_probe *probe;
    struct thread_ids *local_ids; /* NULL unless it has a PID namespace of its own */
    struct python_runtime python;
};

/* Fills in the rest of the cause from its `futex`. */
void futex_describe(struct futex_waiter waiter, struct wait_cause *cause);
