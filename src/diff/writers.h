/* A finished comparison, for people, scripts and pull requests. */
#pragma once

#include "base/json.h"
#include "diff/diff.h"

struct diff_style {
    bool shows_all;    /* otherwise the changes, and the costliest of the rest */
    double fail_share; /* below 0 if none was given */
};

size_t diff_count_failures(const struct diff *diff, double fail_share);
void diff_write_text(const struct diff *diff, struct diff_style style, struct buffer *out);
void diff_write_markdown(const struct diff *diff, struct diff_style style, struct buffer *out);
/* A line for every row. */
void diff_write_json(const struct diff *diff, struct diff_style style, struct buffer *out);
