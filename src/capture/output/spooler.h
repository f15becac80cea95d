/* The thread that names, compresses and writes batches, so that the rings never wait for that. */
#pragma once

#include <pthread.h>

#include "base/blocking_queue.h"
#include "capture/collect/batch.h"
#include "recording/writer.h"

struct spooler {
    struct recording_writer *writer;
    pthread_t thread;
    bool running;
    struct blocking_queue waiting; /* of one pointer to a batch */
    atomic_bool failed;
    struct error *error;
    struct warnings warnings;
};

struct error *spooler_start(struct spooler *spooler, struct recording_writer *writer);
bool spooler_has_room(struct spooler *spooler);
/* Takes the batch, waiting for room if need be. */
void spooler_submit(struct spooler *spooler, struct batch *batch);
/* Waits until all is written, and hands over the warnings and the first failure. */
struct error *spooler_finish(struct spooler *spooler, struct warnings *warnings);
