/* Computes rates from two snapshots of counters. The program and the recorder share this code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "wire/metrics.h"

enum reading_kind {
    READING_GAUGE, /* shown as it is */
    READING_COUNT, /* only rises; shown for each second */
    READING_TIME,  /* nanoseconds that only rise; shown as a share of the period */
    READING_LEVEL, /* rises and falls; its change is shown for each second */
};

struct metric_reading {
    const char *name; /* of the point */
    enum reading_kind kind;
    bool is_from_zero; /* if the earlier snapshot lacks it, it was 0 then */
    bool is_of_period; /* the total began at 0 with this period */
    uint64_t total;
    double gauge;
};

enum {
    MAX_READINGS = METRIC_CELLS + 64
};

struct metric_snapshot {
    int64_t time_ns;                 /* on a monotonic clock */
    struct metric_reading *readings; /* to add any, it needs room for MAX_READINGS */
    size_t count;
};

struct metric_point {
    const char *name;
    double value;
};

/* False, and nothing is added, if the snapshot is full or has that name already. */
bool snapshot_add(struct metric_snapshot *snapshot, struct metric_reading reading);
void snapshot_add_gauge(struct metric_snapshot *snapshot, const char *name, double value);
void snapshot_add_amount(struct metric_snapshot *snapshot, const char *name, enum reading_kind kind,
                         uint64_t in_period);
/* `points` needs room for as many as `after` has readings. Returns how many there are. */
size_t snapshot_compare(const struct metric_snapshot *before, const struct metric_snapshot *after,
                        struct metric_point *points);

/* Of one period. */
struct pause_amounts {
    bool has_collector;
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
};

/* Each of these reads the page's amounts, and resets them for the next period. */
void pauses_take(struct pause_amounts *sum, struct metric_page *page, int64_t now_ns);
struct metric_reading cell_take(struct metric_cell *cell, const char *name);

void snapshot_add_pauses(struct metric_snapshot *snapshot, const struct pause_amounts *pauses);

struct number_text {
    char text[32];
};

/* A finite number as JSON has it, in any locale, with the digits that it needs to be read back. */
struct number_text metric_number_text(double value);
