/* The recorder's side of wire/extents.h: the shared file, and which of its extents are in use. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "wire/session.h"

struct pool_extent {
    /* Its word, as a free extent's, from when it was first seen. The table's can be overwritten. */
    uint64_t place;
    uint64_t claim;          /* its word while one of the recorder's readers has it; else 0 */
    uint64_t orphaned_claim; /* as the last sweep saw it, if its process had gone by then */
    char *header;            /* NULL while it is not mapped */
};

/* Zeroed, there is none. */
struct shared_pool {
    int descriptor;
    struct session *session;
    struct session_layout layout; /* ours, as a program can change the session's */
    struct heap_tally *tallies;
    const char *sites;
    VECTOR(struct pool_extent) extents;
    bool saw_damage;
    bool
        events_are_unread; /* the last round left their rings alone, so new ones are not held yet */
};

struct error *shared_pool_init(struct shared_pool *pool, const char *name);
/*
 * Finds the next extent of that use, from `*index` on, whose claimer has signed its header and that
 * is not held yet. It is then held, and mapped, until shared_pool_free. False if there is none.
 */
bool shared_pool_hold_next(struct shared_pool *pool, enum extent_use use, uint32_t *index);
/* The same for an extent that another names. False unless that process has claimed it so. */
bool shared_pool_hold(struct shared_pool *pool, uint32_t index, enum extent_use use, uint32_t pid);
/* Of a held extent: whether its writer has finished. */
bool shared_pool_is_closed(const struct shared_pool *pool, uint32_t index);
/* Frees the memory behind whole pages of a held extent, which count from after its header. */
void shared_pool_discard(const struct shared_pool *pool, uint32_t index, uint64_t offset,
                         uint64_t size);
/* The same for all of every held extent, once they have been read for the last time. */
void shared_pool_discard_all(const struct shared_pool *pool);
void shared_pool_free(struct shared_pool *pool, uint32_t index);
/* Frees the extents that processes claimed just before they died, and never began to use. */
void shared_pool_sweep(struct shared_pool *pool);
/* Copies bytes into the file, for any process to map. Returns their offset, or 0. */
uint64_t shared_pool_store(struct shared_pool *pool, struct text bytes);
void shared_pool_deinit(struct shared_pool *pool);

static inline void *shared_pool_header(const struct shared_pool *pool, uint32_t index)
{
    return pool->extents.items[index].header;
}

static inline uint32_t shared_pool_capacity(const struct shared_pool *pool, uint32_t index)
{
    return extent_capacity(pool->extents.items[index].place);
}
