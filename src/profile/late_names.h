/* Names a recording's addresses from binaries and debug files that the recorder did not have. */
#pragma once

#include "profile/profile.h"

struct late_name_options {
    bool is_wanted;      /* which can mean waiting for a debuginfod server */
    const char *program; /* a binary or debug file that the user gave, or NULL */
};

/* For a profile that has just been made of a recording: its addresses are the binaries' own. */
void profile_add_late_names(struct profile *profile, struct late_name_options options,
                            struct warnings *warnings);
