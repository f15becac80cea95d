#include "capture/output/spooler.h"

#include <errno.h>

static struct batch *await_batch(struct spooler *spooler)
{
    pthread_mutex_lock(&spooler->lock);
    while (!spooler->waiting && !spooler->closing)
        pthread_cond_wait(&spooler->changed, &spooler->lock);
    struct batch *batch = TAKE(spooler->waiting);
    pthread_cond_broadcast(&spooler->changed);
    pthread_mutex_unlock(&spooler->lock);
    return batch;
}

static void *write_batches(void *context)
{
    struct spooler *spooler = context;
    for (struct batch *batch; (batch = await_batch(spooler)); batch_destroy(batch)) {
        if (spooler->error)
            continue;
        batch_symbolize(batch, &spooler->warnings);
        spooler->error = recording_writer_append(spooler->writer, &batch->chunk);
        spooler->failed = spooler->error != NULL;
    }
    return NULL;
}

struct error *spooler_start(struct spooler *spooler, struct recording_writer *writer)
{
    *spooler = (struct spooler){
        .writer = writer, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    errno = pthread_create(&spooler->thread, NULL, write_batches, spooler);
    spooler->running = !errno;
    return errno ? error_from_errno("cannot start a thread") : NULL;
}

bool spooler_has_room(struct spooler *spooler)
{
    pthread_mutex_lock(&spooler->lock);
    bool has_room = !spooler->waiting;
    pthread_mutex_unlock(&spooler->lock);
    return has_room;
}

void spooler_submit(struct spooler *spooler, struct batch *batch)
{
    pthread_mutex_lock(&spooler->lock);
    while (spooler->waiting)
        pthread_cond_wait(&spooler->changed, &spooler->lock);
    spooler->waiting = batch;
    pthread_cond_broadcast(&spooler->changed);
    pthread_mutex_unlock(&spooler->lock);
}

struct error *spooler_finish(struct spooler *spooler, struct warnings *warnings)
{
    if (!spooler->running)
        return NULL;
    pthread_mutex_lock(&spooler->lock);
    spooler->closing = true;
    pthread_cond_broadcast(&spooler->changed);
    pthread_mutex_unlock(&spooler->lock);
    pthread_join(spooler->thread, NULL);
    spooler->running = false;
    vector_each (line, &spooler->warnings.lines)
        warnings_add(warnings, "%s", *line);
    warnings_deinit(&spooler->warnings);
    return TAKE(spooler->error);
}
