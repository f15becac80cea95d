/* Hands work to another thread without ever waiting for it: when full, the oldest is dropped. */
#pragma once

#include <pthread.h>

#include "export/fleet/destination.h"

struct drop_queue {
    size_t most_entries;
    size_t most_bytes; /* one entry alone may be larger */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct upload *entries; /* a ring. Work that is not yet an upload has only a body and items */
    size_t added;
    size_t taken;
    size_t bytes;
    bool is_closed;
    _Atomic uint64_t dropped_items;
    uint64_t dropped_before_last_take; /* for the thread that takes */
};

void drop_queue_init(struct drop_queue *queue, size_t most_entries, size_t most_bytes);
/* Takes the entry's contents. */
void drop_queue_add(struct drop_queue *queue, struct upload *entry);
/* Waits for one. False once the queue is closed and empty. */
bool drop_queue_take(struct drop_queue *queue, struct upload *entry);
bool drop_queue_is_empty(struct drop_queue *queue);
/* Waits until that moment. False if the queue is closed, then or sooner. */
bool drop_queue_sleep(struct drop_queue *queue, int64_t until_ns);
void drop_queue_close(struct drop_queue *queue);
/* Also takes a zeroed one. */
void drop_queue_deinit(struct drop_queue *queue);
