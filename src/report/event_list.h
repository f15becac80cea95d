/* One line for each event. */
#pragma once

#include "recording/trace.h"

void event_list_add_heading(struct buffer *out);
void event_list_add_text(struct buffer *out, const struct trace_event *event);
void event_list_add_json(struct buffer *out, const struct trace_event *event);
