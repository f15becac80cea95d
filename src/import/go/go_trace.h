/* Go's execution traces, from runtime/trace. docs/other-tools.md says what becomes of each event.
 */
#pragma once

#include "recording/import_job.h"

bool go_trace_starts(struct text bytes);
struct error *go_trace_convert(struct import_job *job);
