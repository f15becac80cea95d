/* pprof's interactive shell. */
#pragma once

#include "cli/report_options.h"
#include "cli/web.h"

/* Reads commands until the input ends or one says to quit. `load` gave the profile. */
struct error *shell_run(const struct profile *profile, const struct report_request *initial,
                        const struct load_options *load, struct web_request web);
