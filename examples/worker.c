#include "worker.h"

#include <dwell.h>
#include <pthread.h>

static pthread_t thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t submitted = PTHREAD_COND_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static struct job *queue;
static bool is_stopping;

/* NULL when it is time to stop. */
static struct job *take_job(void)
{
    pthread_mutex_lock(&lock);
    while (!queue && !is_stopping)
        pthread_cond_wait(&submitted, &lock);
    struct job *job = queue;
    if (job)
        queue = job->next;
    pthread_mutex_unlock(&lock);
    return job;
}

static void *work(void *unused)
{
    for (struct job *job; (job = take_job());) {
        /* The part ends before the job is done, so that the request is still there to take it. */
        dwell_request *part = dwell_request_join(job->request_id);
        job->succeeded = store_query(job->rows, job->sql, job->argument);
        dwell_request_end(part);

        pthread_mutex_lock(&lock);
        job->is_done = true;
        pthread_cond_broadcast(&finished);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

bool worker_start(void)
{
    return pthread_create(&thread, NULL, work, NULL) == 0;
}

void worker_stop(void)
{
    pthread_mutex_lock(&lock);
    is_stopping = true;
    pthread_cond_signal(&submitted);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}

void worker_submit(struct job *job)
{
    job->request_id = dwell_request_id(dwell_request_current());
    pthread_mutex_lock(&lock);
    struct job **end = &queue;
    while (*end)
        end = &(*end)->next;
    *end = job;
    pthread_cond_signal(&submitted);
    pthread_mutex_unlock(&lock);
}

bool worker_wait(const struct job *job)
{
    DWELL_SCOPE("wait for worker");
    pthread_mutex_lock(&lock);
    while (!job->is_done)
        pthread_cond_wait(&finished, &lock);
    pthread_mutex_unlock(&lock);
    return job->succeeded;
}
