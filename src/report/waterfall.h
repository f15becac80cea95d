/* One request's timings, as text and as JSON. */
#pragma once

#include <dwell.h>

#include "base/json.h"
#include "timeline/hot_functions.h"
#include "timeline/requests.h"

/* The totals by name, and then the spans with their notes. */
void waterfall_add_text(struct buffer *out, const dwell_timings *request);
void waterfall_add_hot_text(struct buffer *out, const char *heading, const struct hot_list *list,
                            const char *unit);
/* These add members to an object that the caller has opened. */
void waterfall_add_totals_json(struct json_writer *json, const dwell_timings *request);
void waterfall_add_spans_json(struct json_writer *json, const dwell_timings *request);
/* Both of those, and where and when it ran. */
void waterfall_add_request_json(struct json_writer *json, const struct recorded_request *facts,
                                const dwell_timings *timings);
void waterfall_add_hot_json(struct json_writer *json, const char *key, const struct hot_list *list,
                            const char *value_key);
