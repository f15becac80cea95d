/* Hands items of one type from any threads to another, which waits for them. First in, first out.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum when_full {
    QUEUE_GROWS, /* whoever adds is expected to slow down: see blocking_queue_is_full */
    QUEUE_WAITS,
    QUEUE_DROPS_OLDEST,
};

struct queue_rules {
    size_t item_size;
    size_t most_items; /* 0 for no limit, as for the bytes */
    size_t most_bytes; /* that the items own. One item alone may own more */
    enum when_full when_full;
    /* Frees what an item owns, if nobody is to take it. Returns what to add to `dropped`. */
    uint64_t (*discard)(void *item);
};

struct blocking_queue {
    struct queue_rules rules;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queued_item *first;
    struct queued_item *last;
    size_t bytes;
    bool is_closed;
    /* Running totals, which any thread may read. */
    _Atomic uint64_t added;
    _Atomic uint64_t removed;
    _Atomic uint64_t dropped;
    /* For the thread that takes: if this has risen, items before the one it took are missing. */
    uint64_t dropped_before_last_take;
};

void blocking_queue_init(struct blocking_queue *queue, struct queue_rules rules);
/* Moves the item in, and zeroes it. `bytes` counts towards `most_bytes`. */
void blocking_queue_add(struct blocking_queue *queue, void *item, size_t bytes);
/* Waits for an item. False once the queue is closed and empty. */
bool blocking_queue_take(struct blocking_queue *queue, void *item);
/* These two take no lock, and go by the number of items alone. */
bool blocking_queue_is_empty(const struct blocking_queue *queue);
bool blocking_queue_is_full(const struct blocking_queue *queue);
/* Waits until that time on the monotonic clock. False if the queue is closed, then or sooner. */
bool blocking_queue_sleep(struct blocking_queue *queue, int64_t until_ns);
/* Says that nothing more will be added. What is queued can still be taken. */
void blocking_queue_close(struct blocking_queue *queue);
/* Discards what is left. Also takes a zeroed queue. */
void blocking_queue_deinit(struct blocking_queue *queue);
