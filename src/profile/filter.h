/* pprof's filters. A pattern for frames matches a function's name, its file or its binary. */
#pragma once

#include "profile/profile.h"

/* Each is NULL or empty when it is not set. */
struct filters {
    const char *focus;
    const char *ignore;
    const char *hide;
    const char *show;
    const char *show_from;
    const char *tag_focus;
    const char *tag_ignore;
    const char *tag_show;
    const char *tag_hide;
    const char *prune_from;
};

/* Warns of each filter that matches nothing. */
struct error *profile_filter(struct profile *profile, const struct filters *filters,
                             struct warnings *warnings);
