#include "recording/chunk_feed.h"

enum {
    FULL_CHUNKS = 8
};

struct fed_chunk {
    struct chunk chunk;
    struct fed_chunk *next;
};

void chunk_feed_add(struct chunk_feed *feed, struct chunk *chunk)
{
    struct fed_chunk *entry = must_malloc(sizeof *entry);
    *entry = (struct fed_chunk){.chunk = *chunk};
    *chunk = (struct chunk){0};
    pthread_mutex_lock(&feed->lock);
    *(feed->first ? &feed->last->next : &feed->first) = entry;
    feed->last = entry;
    feed->added++;
    pthread_cond_signal(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}

bool chunk_feed_is_full(const struct chunk_feed *feed)
{
    return feed->added >= feed->taken + FULL_CHUNKS;
}

bool chunk_feed_take(struct chunk_feed *feed, struct chunk *chunk)
{
    pthread_mutex_lock(&feed->lock);
    while (!feed->first && !feed->is_closed)
        pthread_cond_wait(&feed->changed, &feed->lock);
    AUTO_FREE struct fed_chunk *entry = feed->first;
    if (entry) {
        *chunk = entry->chunk;
        feed->first = entry->next;
        feed->taken++;
    }
    pthread_mutex_unlock(&feed->lock);
    return entry != NULL;
}

void chunk_feed_close(struct chunk_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->is_closed = true;
    pthread_cond_signal(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}

void chunk_feed_abandon(struct chunk_feed *feed)
{
    feed->is_abandoned = true;
    for (struct chunk unread; chunk_feed_take(feed, &unread);)
        chunk_deinit(&unread);
}
