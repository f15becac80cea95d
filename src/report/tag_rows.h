/* The cost of each value of each tag. */
#pragma once

#include "report/view.h"

struct tag_row {
    string_id key;
    string_id value;
    int64_t weight;
    bool is_number;
};

typedef VECTOR(struct tag_row) tag_row_vector;

/* By key, and then the costliest first. */
void tag_rows_sum(const struct view *view, tag_row_vector *rows);
