/* pprof's interactive shell. */
#pragma once

#include "cli/report_options.h"

/* Reads commands until the input ends or one says to quit. */
struct error *shell_run(const struct profile *profile, const struct report_request *initial);
