/* Frames that stand for something other than code. They have no module. */
#pragma once

#include "unwind/unwinder.h"

enum marker {
    MARKER_UNKNOWN, /* 0, as the unwinder gives it */
    MARKER_TRUNCATED,
    MARKER_KERNEL,
    MARKER_LOST,
    MARKER_UNSAMPLED,
    MARKER_RUNQUEUE,
    MARKER_UNREADABLE,
};

static inline struct code_frame marker_frame(enum marker marker)
{
    return (struct code_frame){.address = marker};
}

/* The low bits of the address say which marker it is. The rest are the address in the file. */
enum {
    MARKER_BITS = 8
};

static inline struct code_frame truncation_frame(enum truncation truncation)
{
    return (struct code_frame){.address = MARKER_TRUNCATED | (uint64_t)truncation << MARKER_BITS};
}
