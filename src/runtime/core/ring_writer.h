/*
 * Appends records to a ring, which it claims on first use and replaces with a larger one when it
 * is full. A zeroed writer is ready. Signal-safe, but not re-entrant: a thread's signal handler
 * has a writer of its own.
 */
#pragma once

#include "runtime/core/extents.h"

struct ring_writer {
    struct extent_view view;
    uint32_t image;      /* of the process that claimed it; a forked child needs its own */
    uint32_t gave_up_at; /* one more than the tail at which the last wait timed out */
    uint64_t head;
};

/* How long to wait for a recorder that reads nothing, once the ring can grow no more. */
enum when_full {
    DROP_WHEN_FULL = 0,
    WAIT_BRIEFLY_WHEN_FULL = 25000000, /* in nanoseconds */
    WAIT_WHEN_FULL = 2000000000,
};

/* Room for a record of at most `size` bytes, or NULL. */
void *ring_writer_reserve(struct ring_writer *writer, size_t size, enum when_full when_full);
/* Publishes the reserved record, whose header it fills in. Returns the record's order. */
uint64_t ring_writer_commit(struct ring_writer *writer, enum wire_kind kind, size_t size);
/* Waits until the recorder has dealt with every record, or has stopped reading. */
void ring_writer_await_empty(struct ring_writer *writer, enum when_full patience);
/* Gives the ring back. The writer may be used again. */
void ring_writer_close(struct ring_writer *writer);
