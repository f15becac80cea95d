/* A recording's samples, as a profile. */
#pragma once

#include "profile/profile.h"

/* The part of a recording to use, in nanoseconds from its start. */
struct time_window {
    int64_t from_ns;
    int64_t to_ns; /* 0: the end */
};

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     struct time_window window, struct warnings *warnings);
