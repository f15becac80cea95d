/* The reports. Each appends its whole output, or fails. */
#pragma once

#include "report/view.h"

typedef struct error *report_writer(struct view *view, struct buffer *out);

report_writer write_top;
report_writer write_folded;
report_writer write_proto;
