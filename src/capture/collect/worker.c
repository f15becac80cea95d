#include "capture/collect/worker.h"

static void *work_on(void *jobs)
{
    vector_each (job, (job_vector *)jobs)
        (*job)->work(*job);
    return NULL;
}

static void start_waiting_jobs(struct worker *worker)
{
    if (worker->running.count || !worker->waiting.count)
        return;
    worker->running = worker->waiting;
    worker->waiting = (job_vector){0};
    worker->has_thread = pthread_create(&worker->thread, NULL, work_on, &worker->running) == 0;
    /* Under a limit on threads, the work is still done. What the rings lose is counted. */
    if (!worker->has_thread)
        work_on(&worker->running);
}

void worker_submit(struct worker *worker, struct job *job)
{
    vector_push(&worker->waiting, job);
    start_waiting_jobs(worker);
}

static void conclude_running_jobs(struct worker *worker, int (*join)(pthread_t, void **))
{
    if (worker->has_thread && join(worker->thread, NULL) != 0)
        return;
    worker->has_thread = false;
    vector_each (job, &worker->running)
        (*job)->conclude(*job);
    vector_free(&worker->running);
    start_waiting_jobs(worker);
}

void worker_poll(struct worker *worker)
{
    conclude_running_jobs(worker, pthread_tryjoin_np);
}

bool worker_is_idle(const struct worker *worker)
{
    return !worker->running.count;
}

void worker_finish(struct worker *worker)
{
    while (!worker_is_idle(worker))
        conclude_running_jobs(worker, pthread_join);
}
