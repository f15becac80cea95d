/* The sources of `dwell record`. A new one is a file with a struct source_type, and a row here. */
#pragma once

#include "capture/sources.h"

extern const struct source_type *const recorder_sources[];
