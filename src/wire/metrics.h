/*
 * What a program counts for the recorder, which reads and resets it at the end of each period.
 * libdwell may get its page from the preloaded library of another release, so the layout of
 * metric_page must never change.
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

/* One for each process image that uses counters, gauges or GC pauses. */
struct metric_page {
    _Atomic uint32_t has_collector;
    _Atomic uint32_t has_refused; /* a counter or gauge could not be made */
    _Atomic uint64_t pauses;
    _Atomic uint64_t paused_ns;
    _Atomic uint64_t longest_pause_ns;
    _Atomic int64_t paused_since_ns; /* during a pause, the time up to which it is counted; or 0 */
    struct metric_cell cells[METRIC_CELLS];
};

struct metric_extent {
    _Atomic uint64_t owner; /* see ring_owner */
    struct metric_page page;
};

_Static_assert(sizeof(struct metric_extent) <= EXTENT_HEADER + SMALLEST_EXTENT, "it fits");

/*
 * One thread's totals of malloc and free. When it exits, another in the process may continue them.
 */
struct heap_tally {
    _Alignas(64) _Atomic uint64_t owner;
    _Atomic uint32_t is_idle;
    uint64_t allocations;
    uint64_t bytes;
    uint64_t frees;
};
