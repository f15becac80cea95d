/*
 * Keeps slow work off the drain thread, which must be back at the rings within milliseconds.
 *
 *   drain thread:   worker_submit ─┐              ┌─→ worker_poll ─→ job->conclude
 *   worker thread:                 └─→ job->work ─┘
 *
 * `work` may touch only its job, and what nothing but this worker's jobs use. `conclude` then takes
 * the result to the collector or to a ring. Jobs are done and concluded in order.
 *
 * There are no locks. A thread is started for the jobs that are waiting, and is joined before any
 * of them is concluded. Until the next one starts, the drain thread owns all that jobs use.
 */
#pragma once

#include <pthread.h>

#include "base/vector.h"

/* The first member of a struct that holds the job's input and result. */
struct job {
    void (*work)(struct job *job);
    void (*conclude)(struct job *job); /* it frees the job, and may submit others */
};

typedef VECTOR(struct job *) job_vector;

/* Zeroed, it is idle. Only the drain thread calls these functions. */
struct worker {
    job_vector waiting;
    job_vector running;
    pthread_t thread;
    bool has_thread;
};

void worker_submit(struct worker *worker, struct job *job);
/* Concludes the jobs that are done. It never waits. */
void worker_poll(struct worker *worker);
bool worker_is_idle(const struct worker *worker);
/* Waits for all jobs, and concludes them. An idle worker holds no memory. */
void worker_finish(struct worker *worker);
