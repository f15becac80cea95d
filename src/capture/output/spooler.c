#include "capture/output/spooler.h"

#include <errno.h>

static void *write_batches(void *context)
{
    struct spooler *spooler = context;
    for (struct batch *batch; blocking_queue_take(&spooler->waiting, (void *)&batch);
         batch_destroy(batch)) {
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
    *spooler = (struct spooler){.writer = writer};
    blocking_queue_init(&spooler->waiting, (struct queue_rules){.item_size = sizeof(struct batch *),
                                                                .most_items = 1,
                                                                .when_full = QUEUE_WAITS});
    errno = pthread_create(&spooler->thread, NULL, write_batches, spooler);
    spooler->running = !errno;
    return errno ? error_from_errno("cannot start a thread") : NULL;
}

bool spooler_has_room(struct spooler *spooler)
{
    return !blocking_queue_is_full(&spooler->waiting);
}

void spooler_submit(struct spooler *spooler, struct batch *batch)
{
    blocking_queue_add(&spooler->waiting, (void *)&batch, 0);
}

struct error *spooler_finish(struct spooler *spooler, struct warnings *warnings)
{
    if (!spooler->running)
        return NULL;
    blocking_queue_close(&spooler->waiting);
    pthread_join(spooler->thread, NULL);
    spooler->running = false;
    vector_each (line, &spooler->warnings.lines)
        warnings_add(warnings, "%s", *line);
    warnings_deinit(&spooler->warnings);
    return TAKE(spooler->error);
}
