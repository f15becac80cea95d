/*
 * How the memory that dwell shares with programs is handed out.
 *
 * It is one sparse file. A program pays address space for all that it maps, which `ulimit -v` and
 * `ulimit -l` bound, and the file's length counts against `ulimit -f`. So nothing has a fixed place
 * in it. A thread claims an extent when it first has something to write, maps only that, and
 * unmaps it when it ends.
 *
 *   | session, extent table, arrivals | heap tallies | scope names | extent | extent | unused |
 *                                                                  ^ pool_start      ^ pool_used
 *
 * An extent is a header and then a power of two of bytes. It has one word in the table, and
 * keeps its place and capacity for good:
 *
 *   free ──a thread's compare-and-swap──> claimed ──that thread──> closed ──the recorder──> free
 *
 * A thread that finds no free extent of the capacity that it wants adds one at `pool_used`. The
 * word names the claimer's process, so the recorder can take back the extents of one that was
 * killed. It frees an extent with a zeroed header. The program can write over the table, so each
 * side checks an extent against its own copy of the layout before mapping it.
 */
#pragma once

#include <stdbool.h>

#include "wire/registers.h"

enum {
    SESSION_PAGE = LARGEST_PAGE, /* so that the layout suits any kernel */
    EXTENT_HEADER = SMALLEST_PAGE,
    MAX_EXTENTS = 1 << 15,
    /* Every ring begins this small, and only a thread that fills it gets a larger one. */
    SMALLEST_EXTENT = 32 << 10,
    LARGEST_EXTENT = 1 << 30,
    RING_GROWTH = 4,
};

enum extent_use {
    EXTENT_FREE,
    EXTENT_EVENTS,      /* a struct event_ring_header, and the ring's first generation */
    EXTENT_MORE_EVENTS, /* a later generation of such a ring */
    EXTENT_RECORDS,     /* a struct record_ring_header, and the ring */
    EXTENT_METRICS,     /* a struct metric_extent */
};

/* Offsets and sizes in the file, in bytes. All of it shrinks to fit a low `ulimit -f`. */
struct session_layout {
    uint64_t size;
    uint64_t pool_start;
    uint32_t extent_capacity; /* how many words of the table may be used */
    uint32_t tally_capacity;
    uint32_t tallies;
    uint32_t sites;
    uint32_t sites_size;
};

/* A word of the table: pid (23 bits), closed (1), use (3), log2 of capacity (5), page (32). */
#define EXTENT_CLOSED (UINT64_C(1) << 40)

enum {
    EXTENT_CAPACITY_SHIFT = 32,
    EXTENT_USE_SHIFT = 37,
    EXTENT_PID_SHIFT = 41,
};

/* What an extent takes of the file, where the next must begin on a page. It maps no padding. */
static inline uint64_t extent_room(uint32_t capacity)
{
    return ((uint64_t)EXTENT_HEADER + capacity + SESSION_PAGE - 1) / SESSION_PAGE * SESSION_PAGE;
}

static inline uint64_t extent_new(uint64_t offset, uint32_t capacity)
{
    return offset / SESSION_PAGE | (uint64_t)__builtin_ctz(capacity) << EXTENT_CAPACITY_SHIFT;
}

static inline uint64_t extent_freed(uint64_t extent)
{
    return extent & ((UINT64_C(1) << EXTENT_USE_SHIFT) - 1);
}

static inline uint64_t extent_claimed(uint64_t extent, enum extent_use use, uint32_t pid)
{
    return extent | (uint64_t)use << EXTENT_USE_SHIFT | (uint64_t)pid << EXTENT_PID_SHIFT;
}

static inline uint64_t extent_offset(uint64_t extent)
{
    return (extent & UINT32_MAX) * SESSION_PAGE;
}

/* The bytes after its header page. */
static inline uint32_t extent_capacity(uint64_t extent)
{
    return UINT32_C(1) << (extent >> EXTENT_CAPACITY_SHIFT & 0x1f);
}

static inline enum extent_use extent_use(uint64_t extent)
{
    return extent >> EXTENT_USE_SHIFT & 7;
}

static inline uint32_t extent_pid(uint64_t extent)
{
    return (uint32_t)(extent >> EXTENT_PID_SHIFT);
}

static inline bool extent_is_in_pool(uint64_t extent, const struct session_layout *layout)
{
    uint32_t capacity = extent_capacity(extent);
    return capacity >= SMALLEST_EXTENT && capacity <= LARGEST_EXTENT &&
           extent_offset(extent) >= layout->pool_start &&
           extent_offset(extent) + EXTENT_HEADER + capacity <= layout->size;
}
