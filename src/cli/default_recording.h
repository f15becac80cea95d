/* The file that `record` writes and the other commands read, unless they are given another. */
#pragma once

#include <unistd.h>

#include "base/error.h"

#define DEFAULT_RECORDING "recording.dwell"

static inline struct error *check_default_recording(const char *advice)
{
    return access(DEFAULT_RECORDING, F_OK) == 0
               ? NULL
               : error_new("%s; there is no " DEFAULT_RECORDING " here", advice);
}
