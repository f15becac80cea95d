/*
 * What a program counts for the recorder, which takes it away at each period's end. A program may
 * hold an older libdwell, so the pages and their area are fixed.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    METRIC_PAGES = 1024,
    METRIC_CELLS = 256,
    MAX_METRIC_NAME = 100,
    METRIC_PAGE_SIZE = 9 * 4096,
    HEAP_TALLIES = 4096,
};

enum cell_kind {
    CELL_UNUSED,
    CELL_COUNTER,
    CELL_GAUGE,
};

struct metric_cell {
    _Alignas(64) _Atomic uint64_t value; /* what was added, or the bits of a double */
    _Atomic uint32_t kind;               /* set last, when the name is there */
    char name[MAX_METRIC_NAME + sizeof "_per_sec"];
};

/* One for each image that uses these calls. */
struct metric_page {
    _Atomic uint32_t has_collector;
    _Atomic uint32_t has_refused; /* a counter or gauge could not be made */
    _Atomic uint64_t pauses;
    _Atomic uint64_t paused_ns;
    _Atomic uint64_t longest_pause_ns;
    _Atomic int64_t paused_since_ns; /* how far a pause that goes on has been counted; or 0 */
    struct metric_cell cells[METRIC_CELLS];
};

_Static_assert(sizeof(struct metric_page) <= METRIC_PAGE_SIZE, "a page fits in its place");

struct metric_area {
    uint64_t pages_offset;                 /* in the session's file; 0 if metrics are off */
    _Atomic uint64_t owners[METRIC_PAGES]; /* see ring_owner; 0 if the page is free */
};

/* Running totals, which one thread at a time adds to. An image's later threads take them over. */
struct heap_tally {
    _Alignas(64) _Atomic uint64_t owner;
    _Atomic uint32_t is_idle;
    uint64_t allocations;
    uint64_t bytes;
    uint64_t frees;
};

struct heap_tally_area {
    _Atomic uint32_t used; /* no tally from this one on has ever been claimed */
    struct heap_tally tallies[HEAP_TALLIES];
};
