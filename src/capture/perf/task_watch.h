/*
 * Reads what /proc says of a process before it is gone.
 *
 * A compiler's driver may live for a millisecond, and the recorder's rounds are ten apart. Perf's
 * records outlast the process, but have neither its arguments nor its exit status. So a thread of
 * its own sleeps on an event that wakes it at each fork, exec and exit, and reads them at once.
 */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "capture/perf/perf_events.h"
#include "capture/processes/process_facts.h"

/* Zeroed, it knows nothing. */
struct task_watch {
    struct perf_events events; /* to be opened with perf_task_attributes */
    pthread_t thread;
    int stop_signal; /* an eventfd */
    bool has_thread;
    pthread_mutex_t lock;
    struct map facts; /* by pid */
};

/* It does nothing unless the events are open. */
void task_watch_start(struct task_watch *watch);
/* Adds what has been learnt of the process since the last call, and forgets that. */
void task_watch_take(struct task_watch *watch, pid_t pid, struct process_facts *facts);
void task_watch_deinit(struct task_watch *watch);
