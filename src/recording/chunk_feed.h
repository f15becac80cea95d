/* Passes chunks from the recorder to a reader on another thread, for output as the program runs. */
#pragma once

#include <pthread.h>

#include "recording/chunk.h"

enum {
    FEED_CAPACITY = 8
};

struct chunk_feed {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct chunk chunks[FEED_CAPACITY];
    size_t added;
    size_t taken;
    bool is_closed;
};

#define CHUNK_FEED_INITIALIZER \
    { \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

/* Takes the chunk's contents, and waits for room if need be. */
void chunk_feed_add(struct chunk_feed *feed, struct chunk *chunk);
/* Waits for one, and fills a zeroed chunk. False once the feed is closed and empty. */
bool chunk_feed_take(struct chunk_feed *feed, struct chunk *chunk);
void chunk_feed_close(struct chunk_feed *feed);
