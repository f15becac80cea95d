/* Getting dwell's library into a program. */
#pragma once

#include "base/error.h"

/* Why the command cannot be given a preloaded library, such as "is statically linked"; or NULL. */
const char *preloading_obstacle(const char *command);
/* "LD_PRELOAD=…" with the library of this name first. To free. */
struct error *preloading_variable(const char *library_name, char **variable);
