/* Sums waits by their kind, their object and the function that waited, with the locks' holders. */
#pragma once

#include "timeline/activity.h"

struct holder_row {
    string_id name;
    uint32_t tid;
    int64_t ns;
    interval_vector intervals; /* in which it held the lock */
};

struct wait_row {
    enum wait_kind kind;
    string_id on;
    string_id function;
    uint32_t sample; /* of its heaviest wait, or UINT32_MAX if it has none */
    int64_t heaviest_ns;
    int64_t ns;
    bool is_idle;
    bool is_deadlocked;
    struct map threads; /* a set of tids, with 0 for any goroutines that were parked */
    VECTOR(struct holder_row) holders;
    struct map holder_places;
};

static inline size_t wait_row_thread_count(const struct wait_row *row)
{
    return row->threads.count - row->threads.has_zero;
}

/* Zeroed, it is empty. */
struct wait_rows {
    VECTOR(struct wait_row) all;
    struct map places;
};

/* Adds `ns` for the part of the wait that is in `interval`. */
void wait_rows_add(struct wait_rows *rows, const struct activity *activity,
                   const struct moment *wait, struct interval interval, int64_t ns);
/* A row for time that no wait of the recording stands for. `on` says what it is. */
void wait_rows_add_other(struct wait_rows *rows, string_id on, int64_t ns);
/* Longest first, and holders likewise. Nothing can be added afterwards. */
void wait_rows_sort(struct wait_rows *rows);
void wait_rows_deinit(struct wait_rows *rows);
