/* Requests by name: how many, and how slow. */
#pragma once

#include "base/buffer.h"
#include "base/string_table.h"

struct request_table {
    struct string_table names;
    VECTOR(struct request_row {
        const char *name;
        i64_vector durations;
        uint64_t slowest_id;
        int64_t slowest_ns;
    }) rows; /* by the name's id */
};

void request_table_add(struct request_table *table, const char *name, uint64_t id,
                       int64_t duration_ns);
/* The slowest names first. Afterwards nothing can be added. */
void request_table_sort(struct request_table *table);
/* By nearest rank, once the table is sorted. */
int64_t request_row_percentile(const struct request_row *row, size_t percent);
/* Sorts it too. */
void request_table_write(struct request_table *table, struct buffer *out);
void request_table_deinit(struct request_table *table);
