/* Sums costs over sets of places, such as the lines of a function. A sample counts once in each. */
#pragma once

#include "report/places.h"

#define NO_GROUP UINT32_MAX

struct group_cost {
    struct weight flat;
    struct weight cum;
};

/* An array with NO_GROUP for each place. To free. */
NEVER_NULL uint32_t *groups_create(const struct places *places);
/* `groups` gives each place's group, or NO_GROUP. Returns the cost of each group, to free. */
NEVER_NULL struct group_cost *sum_groups(const struct view *view, const struct places *places,
                                         const uint32_t *groups, size_t group_count);
/* The "(flat, cum)" line under the heading of a listing. */
void write_group_cost(const struct view *view, struct group_cost cost, struct buffer *out);
/* The two columns at the start of a listing's line. */
void write_cost_columns(const struct view *view, struct group_cost cost, struct buffer *out);
