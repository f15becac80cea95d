#include "base/blocking_queue.h"

#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scheduling.h"

struct queued_item {
    struct queued_item *next;
    size_t bytes;
    _Alignas(max_align_t) char contents[];
};

void blocking_queue_init(struct blocking_queue *queue, struct queue_rules rules)
{
    *queue = (struct blocking_queue){.rules = rules, .lock = PTHREAD_MUTEX_INITIALIZER};
    monotonic_condition_init(&queue->changed);
}

static size_t length_of(const struct blocking_queue *queue)
{
    /* In this order, so that without the lock the difference still cannot be negative. */
    uint64_t removed = queue->removed;
    return queue->added - removed;
}

bool blocking_queue_is_empty(const struct blocking_queue *queue)
{
    return !length_of(queue);
}

bool blocking_queue_is_full(const struct blocking_queue *queue)
{
    return length_of(queue) >= (queue->rules.most_items ?: SIZE_MAX);
}

static bool has_room(const struct blocking_queue *queue, size_t bytes)
{
    size_t most_bytes = queue->rules.most_bytes ?: SIZE_MAX;
    return !blocking_queue_is_full(queue) && queue->bytes + bytes <= most_bytes;
}

static struct queued_item *remove_oldest(struct blocking_queue *queue)
{
    struct queued_item *oldest = queue->first;
    queue->first = oldest->next;
    queue->bytes -= oldest->bytes;
    queue->removed++;
    return oldest;
}

static void drop_oldest(struct blocking_queue *queue)
{
    AUTO_FREE struct queued_item *oldest = remove_oldest(queue);
    queue->dropped += queue->rules.discard ? queue->rules.discard(oldest->contents) : 1;
}

void blocking_queue_add(struct blocking_queue *queue, void *item, size_t bytes)
{
    const struct queue_rules *rules = &queue->rules;
    struct queued_item *added = must_malloc(sizeof *added + rules->item_size);
    *added = (struct queued_item){.bytes = bytes};
    memcpy(added->contents, item, rules->item_size);
    memset(item, 0, rules->item_size);
    pthread_mutex_lock(&queue->lock);
    while (rules->when_full != QUEUE_GROWS && queue->first && !has_room(queue, bytes)) {
        if (rules->when_full == QUEUE_WAITS)
            pthread_cond_wait(&queue->changed, &queue->lock);
        else
            drop_oldest(queue);
    }
    *(queue->first ? &queue->last->next : &queue->first) = added;
    queue->last = added;
    queue->bytes += bytes;
    queue->added++;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

bool blocking_queue_take(struct blocking_queue *queue, void *item)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->first && !queue->is_closed)
        pthread_cond_wait(&queue->changed, &queue->lock);
    AUTO_FREE struct queued_item *oldest = queue->first ? remove_oldest(queue) : NULL;
    queue->dropped_before_last_take = queue->dropped;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    if (oldest)
        memcpy(item, oldest->contents, queue->rules.item_size);
    return oldest != NULL;
}

bool blocking_queue_sleep(struct blocking_queue *queue, int64_t until_ns)
{
    struct timespec until = ns_timespec(until_ns);
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closed && pthread_cond_timedwait(&queue->changed, &queue->lock, &until) == 0)
        continue;
    bool is_open = !queue->is_closed;
    pthread_mutex_unlock(&queue->lock);
    return is_open;
}

void blocking_queue_close(struct blocking_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void blocking_queue_deinit(struct blocking_queue *queue)
{
    while (queue->first)
        drop_oldest(queue);
}
