/* Keeps slow work that is done now and then to a share of a processor. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

/* Moves on the time at which it may next be done. Up to `saved_ns` of unused pauses count. */
static inline void postpone(int64_t *next_ns, int64_t now_ns, int64_t saved_ns, int64_t pause_ns)
{
    *next_ns = GREATER(*next_ns, now_ns - saved_ns) + pause_ns;
}
