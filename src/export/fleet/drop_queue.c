#include "export/fleet/drop_queue.h"

#include "base/clock.h"

void drop_queue_init(struct drop_queue *queue, size_t most_entries, size_t most_bytes)
{
    *queue = (struct drop_queue){most_entries, most_bytes, PTHREAD_MUTEX_INITIALIZER,
                                 PTHREAD_COND_INITIALIZER,
                                 must_calloc(most_entries, sizeof *queue->entries)};
}

static struct upload remove_oldest(struct drop_queue *queue)
{
    struct upload oldest = queue->entries[queue->taken++ % queue->most_entries];
    queue->bytes -= oldest.body.count;
    return oldest;
}

static void drop_oldest(struct drop_queue *queue)
{
    struct upload oldest = remove_oldest(queue);
    queue->dropped_items += oldest.items;
    upload_deinit(&oldest);
}

void drop_queue_add(struct drop_queue *queue, struct upload *entry)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->added > queue->taken && (queue->added - queue->taken == queue->most_entries ||
                                           queue->bytes + entry->body.count > queue->most_bytes))
        drop_oldest(queue);
    queue->entries[queue->added++ % queue->most_entries] = *entry;
    queue->bytes += entry->body.count;
    *entry = (struct upload){0};
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

bool drop_queue_take(struct drop_queue *queue, struct upload *entry)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->added == queue->taken && !queue->is_closed)
        pthread_cond_wait(&queue->changed, &queue->lock);
    bool has_one = queue->added > queue->taken;
    if (has_one)
        *entry = remove_oldest(queue);
    queue->dropped_before_last_take = queue->dropped_items;
    pthread_mutex_unlock(&queue->lock);
    return has_one;
}

bool drop_queue_is_empty(struct drop_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool is_empty = queue->added == queue->taken;
    pthread_mutex_unlock(&queue->lock);
    return is_empty;
}

bool drop_queue_sleep(struct drop_queue *queue, int64_t until_ns)
{
    struct timespec until = ns_timespec(until_ns);
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closed &&
           pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    bool is_open = !queue->is_closed;
    pthread_mutex_unlock(&queue->lock);
    return is_open;
}

void drop_queue_close(struct drop_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void drop_queue_deinit(struct drop_queue *queue)
{
    while (queue->added > queue->taken)
        drop_oldest(queue);
    free(queue->entries);
}
