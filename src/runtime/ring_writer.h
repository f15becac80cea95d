/*
 * Appends records to a ring, which it claims on first use. A zeroed writer is ready. Signal-safe,
 * but not re-entrant: a thread's signal handler has a writer of its own.
 */
#pragma once

#include "runtime/connection.h"

struct ring_writer {
    struct ring_slot *slot;
    char *bytes;
    uint64_t owner;
    uint64_t head;
    uint64_t gave_up_at; /* one more than the tail at which the last wait timed out */
};

enum when_full {
    DROP_WHEN_FULL,
    WAIT_WHEN_FULL, /* for as long as the recorder makes progress */
};

/* Room for a record of at most `size` bytes, or NULL. */
void *ring_writer_reserve(struct ring_writer *writer, size_t size, enum when_full when_full);
/* Publishes the reserved record, whose header it fills in. Returns the record's order. */
uint64_t ring_writer_commit(struct ring_writer *writer, enum wire_kind kind, size_t size);
/* Gives the ring back. The writer may be used again. */
void ring_writer_close(struct ring_writer *writer);
