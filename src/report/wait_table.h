/* Rows of waits, with their holders and what those were doing, as text and as JSON. */
#pragma once

#include "base/json.h"
#include "timeline/request_split.h"

/* A line for the row, with its share of `total_ns`, and lines for its holders below. */
void wait_row_add_text(struct buffer *out, const struct activity *activity,
                       const struct wait_row *row, int64_t total_ns);
/* Adds members to an object that the caller has opened. What holders did takes time to find. */
void wait_row_add_json(struct json_writer *json, const struct activity *activity,
                       const struct wait_row *row, bool with_deeds);

/* These two add nothing if the split is not known. */
void request_split_add_text(struct buffer *out, const struct activity *activity,
                            const struct request_split *split, int64_t duration_ns);
/* Adds `cpu_ns` and `waits`. */
void request_split_add_json(struct json_writer *json, const struct activity *activity,
                            const struct request_split *split, bool with_deeds);
