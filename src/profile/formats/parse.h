/* From the bytes of a source, in whichever format, to a valid profile. */
#pragma once

#include "profile/profile.h"

/* The part of a recording to use, in nanoseconds from its start. */
struct time_window {
    int64_t from_ns;
    int64_t to_ns; /* 0: the end */
};

struct parse_options {
    struct time_window window;
    bool keep_runtime; /* hide no frames */
};

/* Replaces the profile. Several profiles, end to end, are merged. */
struct error *profile_parse(struct profile *profile, struct text bytes,
                            const struct parse_options *options, struct warnings *warnings);
