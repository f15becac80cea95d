#include "capture/output/event_namer.h"

#include "capture/names/locations.h"

enum {
    /* Some seconds of the fastest stream of events, at two or three bytes each. */
    FULL_BYTES = 256 << 20,
    /* The memory of a chunk with few events, as live output makes every millisecond. */
    CHUNK_OVERHEAD = 16 << 10,
};

struct naming_job {
    struct job job;
    struct event_namer *namer;
    struct chunk_feed *feed;
    struct chunk chunk;
    struct stack_index index;
    size_t size;
};

static void name_callers(struct job *job)
{
    struct naming_job *naming = (struct naming_job *)job;
    locations_name(&naming->chunk, naming->index.modules.items, NULL);
    stack_index_deinit(&naming->index);
}

static void pass_on(struct job *job)
{
    AUTO_FREE struct naming_job *naming = (struct naming_job *)job;
    naming->namer->held_chunks--;
    naming->namer->held_bytes -= naming->size;
    chunk_feed_add(naming->feed, &naming->chunk);
}

void event_namer_add(struct event_namer *namer, struct chunk_feed *feed, struct chunk *chunk,
                     struct stack_index *index, size_t size)
{
    if (!chunk->locations.count && !namer->held_chunks) {
        chunk_feed_add(feed, chunk);
        return;
    }
    struct naming_job *naming = must_malloc(sizeof *naming);
    *naming = (struct naming_job){.job = {.work = name_callers, .conclude = pass_on},
                                  .namer = namer,
                                  .feed = feed,
                                  .chunk = *chunk,
                                  .index = *index,
                                  .size = size + CHUNK_OVERHEAD};
    *chunk = (struct chunk){0};
    *index = (struct stack_index){0};
    namer->held_chunks++;
    namer->held_bytes += naming->size;
    worker_submit(&namer->worker, &naming->job);
}

bool event_namer_is_full(const struct event_namer *namer)
{
    return namer->held_bytes >= FULL_BYTES;
}
