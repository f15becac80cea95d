/*
 * What a program counts for the recorder, which takes it away at each period's end. libdwell can
 * get its page from a preloaded library of another release, so the page is fixed.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "wire/extents.h"

enum {
    METRIC_CELLS = 256,
    MAX_METRIC_NAME = 100,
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

struct metric_extent {
    _Atomic uint64_t owner; /* see ring_owner */
    struct metric_page page;
};

_Static_assert(sizeof(struct metric_extent) <= SESSION_PAGE + SMALLEST_EXTENT, "it fits");

/* Running totals, which one thread at a time adds to. An image's later threads take them over. */
struct heap_tally {
    _Alignas(64) _Atomic uint64_t owner;
    _Atomic uint32_t is_idle;
    uint64_t allocations;
    uint64_t bytes;
    uint64_t frees;
};
