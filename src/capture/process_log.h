/* Records each process's command line, parent, lifetime, exit status and CPU time. */
#pragma once

#include "capture/sources.h"

extern const struct source_type process_log;
