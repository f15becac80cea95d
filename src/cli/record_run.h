/* Runs a recorder, and tells the user what it did. */
#pragma once

#include "cli/record_options.h"
#include "report/call_lines.h"

/* With `live`, calls are printed there and nothing is written. Returns the exit status. */
int run_recording(const struct record_request *request, struct call_lines *live);
