/* The functions that match, by name, with the cost of each of their lines. */
#pragma once

#include "base/regex.h"
#include "report/groups.h"
#include "report/source_files.h"

/* A routine is what one function has in one file. */
struct routine {
    string_id name;
    string_id file;
    int64_t first_shown;
    int64_t last_shown;
    size_t first_line; /* in `lines` */
    size_t line_count;
    struct group_cost cost;
};

struct listing {
    struct view *view;
    VECTOR(struct routine) routines;
    i64_vector lines; /* the numbers of those that have a cost, ascending in each routine */
    struct group_cost *line_costs;
    struct source_finder finder;
};

struct source_line {
    int64_t number;
    struct text text;
    struct group_cost cost;
};

typedef VECTOR(struct source_line) source_line_vector;

/* The view must be by line. */
void listing_init(struct listing *listing, struct view *view, struct regex *subject);
/* Reads the routine's file into `source`, and appends the lines to show, which point into it. */
struct error *listing_read(struct listing *listing, const struct routine *routine,
                           struct buffer *source, source_line_vector *lines);
void listing_deinit(struct listing *listing);
