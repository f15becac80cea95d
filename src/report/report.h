/* The kinds of report, and the steps from a profile to the bytes of one. */
#pragma once

#include "report/writers.h"

enum report_trait {
    REPORT_IS_BINARY = 1 << 0,
    REPORT_SHOWS_ALL = 1 << 1, /* trimming does not apply */
};

struct report_kind {
    const char *name;
    report_writer *write;
    unsigned traits;
    const char *help;
};

/* Ends with an entry that has no name. */
extern const struct report_kind report_kinds[];

const struct report_kind *report_kind_named(const char *name);
/* Changes the profile, so each report needs its own. */
struct error *report_generate(const struct report_kind *kind, struct profile *profile,
                              const struct report_settings *settings, struct warnings *warnings,
                              struct buffer *out);
