/* The reports. Each appends its whole output, or fails. */
#pragma once

#include "report/view.h"

typedef struct error *report_writer(struct view *view, struct buffer *out);

report_writer write_top;
report_writer write_tree;
report_writer write_list;
report_writer write_disasm;
report_writer write_traces;
report_writer write_tags;
report_writer write_raw;
report_writer write_comments;
report_writer write_folded;
report_writer write_proto;
report_writer write_top_proto;
report_writer write_callgrind;
report_writer write_dot;
report_writer write_flame;
