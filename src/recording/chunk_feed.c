#include "recording/chunk_feed.h"

void chunk_feed_add(struct chunk_feed *feed, struct chunk *chunk)
{
    pthread_mutex_lock(&feed->lock);
    while (feed->added - feed->taken == FEED_CAPACITY)
        pthread_cond_wait(&feed->changed, &feed->lock);
    feed->chunks[feed->added++ % FEED_CAPACITY] = *chunk;
    *chunk = (struct chunk){0};
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}

bool chunk_feed_take(struct chunk_feed *feed, struct chunk *chunk)
{
    pthread_mutex_lock(&feed->lock);
    while (feed->added == feed->taken && !feed->is_closed)
        pthread_cond_wait(&feed->changed, &feed->lock);
    bool has_one = feed->added > feed->taken;
    if (has_one)
        *chunk = feed->chunks[feed->taken++ % FEED_CAPACITY];
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
    return has_one;
}

void chunk_feed_close(struct chunk_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->is_closed = true;
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}
