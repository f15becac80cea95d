/* The options that shape a report, on the command line and in the shell, and running one. */
#pragma once

#include "cli/options.h"
#include "report/report.h"

struct report_request {
    struct report_settings settings;
    const char *output;
};

enum {
    REPORT_OPTION_TABLES = 3
};

/* For a flag that chooses the type named by `data`. Its field is a struct report_settings. */
option_setter set_sample_type;

/* Fills that many tables, whose options set `request`. */
void report_option_tables(struct option_table *tables, struct report_request *request);
/* Writes to the output file, or else to standard output unless a file is of more use. */
struct error *run_report(const struct report_kind *kind, struct profile *profile,
                         const struct report_request *request, bool prefers_files);
