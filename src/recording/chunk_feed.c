#include "recording/chunk_feed.h"

enum {
    FULL_CHUNKS = 8
};

void chunk_feed_init(struct chunk_feed *feed)
{
    feed->is_abandoned = false;
    blocking_queue_init(&feed->queue, (struct queue_rules){.item_size = sizeof(struct chunk),
                                                           .most_items = FULL_CHUNKS,
                                                           .when_full = QUEUE_GROWS});
}

void chunk_feed_add(struct chunk_feed *feed, struct chunk *chunk)
{
    blocking_queue_add(&feed->queue, chunk, 0);
}

bool chunk_feed_is_full(const struct chunk_feed *feed)
{
    return blocking_queue_is_full(&feed->queue);
}

bool chunk_feed_take(struct chunk_feed *feed, struct chunk *chunk)
{
    return blocking_queue_take(&feed->queue, chunk);
}

void chunk_feed_close(struct chunk_feed *feed)
{
    blocking_queue_close(&feed->queue);
}

void chunk_feed_abandon(struct chunk_feed *feed)
{
    feed->is_abandoned = true;
    for (struct chunk unread; chunk_feed_take(feed, &unread);)
        chunk_deinit(&unread);
}
