/* The kinds of report, and the steps from a profile to the bytes of one. */
#pragma once

#include "report/writers.h"

enum report_trait {
    REPORT_HAS_SUBJECT = 1 << 0,
    REPORT_SHOWS_ALL = 1 << 1,    /* trimming does not apply */
    REPORT_HAS_ALL_ROWS = 1 << 2, /* unless -nodecount is given */
    REPORT_BY_LINE = 1 << 3,
    REPORT_BY_ADDRESS = 1 << 4,
    REPORT_IS_PROFILE = 1 << 5, /* it is the profile itself, so -noinlines changes the profile */
    REPORT_KEEPS_CONTROLS = 1 << 6,
    REPORT_IS_LAID_OUT = 1 << 7, /* by Graphviz, in the format of the same name */
    REPORT_RANKS = 1 << 8,       /* it is read for what comes first, so idle waits are left out */
};

struct report_kind {
    const char *name;
    report_writer *write;
    unsigned traits;
    const char *file_suffix; /* for a report that is no use on a terminal; otherwise NULL */
    const char *help;
};

/* Ends with an entry that has no name. */
extern const struct report_kind report_kinds[];

const struct report_kind *report_kind_named(const char *name);
/* The view that a report of those traits is written from. Deinitialise it after a failure too. */
struct error *report_view_init(struct view *view, unsigned traits, struct profile *profile,
                               const struct report_settings *settings, struct warnings *warnings);
/* Changes the profile, so each report needs its own. */
struct error *report_generate(const struct report_kind *kind, struct profile *profile,
                              const struct report_settings *settings, struct warnings *warnings,
                              struct buffer *out);
/* The lines that say what a profile is of. Changes the profile too. */
struct error *report_summary(struct profile *profile, const struct report_settings *settings,
                             struct warnings *warnings, struct buffer *out);
