/* Reads the profile in a reply's header, which docs/http-protocol.md specifies. */
#pragma once

#include <dwell.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"

struct fetched_profile {
    dwell_timings request; /* its timings have no lists of spans */
    /* To fit the header. */
    uint64_t cut_timings;
    uint64_t cut_spans;
    uint64_t cut_notes;
    struct arena arena;
};

/* Fills a zeroed profile, whose arena is to free also on failure. */
struct error *profile_header_parse(struct text header, struct fetched_profile *profile);
