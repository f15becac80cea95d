/* The options that choose running processes: -p, --children and --cgroup. */
#pragma once

#include "capture/processes/targets.h"
#include "cli/options.h"

#define DEFAULT_TARGETS ((struct targets){.takes_children = true})

/* They fill a struct targets. */
extern const struct option target_options[];
