/* A command's help. packaging/ makes its manual page and its completion from this layout. */
#pragma once

#include "cli/options.h"

struct help {
    const char *description; /* the usage, an empty line, and what it does */
    const char *examples;
    const char *notes;    /* for after the options, or NULL */
    bool has_single_dash; /* as pprof's users expect */
};

/* `dashes` is what goes before a long name. */
void describe_options(const struct option_table *tables, const char *dashes, struct buffer *out);
/* Returns the exit status. */
int print_help(const struct help *help, const struct option_table *tables);
