/* Takes from the session what programs have counted themselves: see wire/metrics.h. */
#pragma once

#include "base/string_table.h"
#include "capture/session/ring_reader.h"
#include "runtime/figures/metric_rates.h"

/* Of one process, in the current period. Zeroed, there is nothing. */
struct program_counts {
    struct pause_amounts pauses;
    bool has_heap;
    uint64_t allocations;
    uint64_t allocated_bytes;
    uint64_t frees;
    bool has_refused;
    struct string_table names;
    VECTOR(struct metric_reading) own; /* by the id of the name, less one */
};

/* To initialise, set `reader` and zero the rest. */
struct count_source {
    struct ring_reader *reader; /* whose session may be NULL */
    VECTOR(struct held_page {
        uint64_t owner;
        uint32_t extent;
        struct metric_page *page;
    }) pages;
    VECTOR(struct heap_tally) tallies; /* as last read */
};

enum owner_state {
    OWNER_RUNS,
    OWNER_IS_OVER, /* its page or tally is freed after this reading */
};

/* Sets where a process's counts go, or NULL to leave them until it is over. */
typedef enum owner_state count_router(void *context, pid_t pid, struct program_counts **counts);

void count_source_take(struct count_source *source, count_router *route, void *context);
void count_source_deinit(struct count_source *source);

/* Moves the counts to the snapshot. Returns a name that clashes with one already there, or NULL. */
const char *snapshot_take_counts(struct metric_snapshot *snapshot, struct program_counts *counts,
                                 uint64_t heap_growth);
void program_counts_deinit(struct program_counts *counts);
