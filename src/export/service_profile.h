/* A recording's CPU or heap profile, as back ends that store many of them want it. */
#pragma once

#include "base/buffer.h"
#include "profile/formats/parse.h"

enum profile_kind {
    PROFILE_OF_CPU,
    PROFILE_OF_HEAP,
    PROFILE_KINDS
};

/* Initialises the profile. Its names are still mangled. */
struct error *service_profile_read(struct profile *profile, struct text chunks,
                                   enum profile_kind kind, struct time_window window);
/* As gzipped profile.proto. */
void service_profile_write(struct profile *profile, struct buffer *out);
