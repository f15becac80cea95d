/* The options that shape a report. Their names and defaults are pprof's. */
#pragma once

#include "profile/filter.h"

enum granularity {
    BY_FUNCTION,
    BY_FILE_AND_FUNCTION,
    BY_FILE,
    BY_LINE,
    BY_ADDRESS,
};

enum sort_order {
    SORT_FLAT,
    SORT_CUM
};

/* A string is NULL or empty when it is not set. */
struct report_settings {
    const char *subject; /* the pattern that -peek, -list and -disasm take */
    const char *sample_index;
    bool mean;
    double divide_by;
    const char *unit;

    struct filters filters;
    bool keeps_idle;
    bool relative_percentages;
    const char *tag_root;
    const char *tag_leaf;

    int granularity;
    bool no_inlines;
    bool show_columns;
    int sort;

    bool trim;
    int64_t node_count; /* -1: the report's default */
    double node_fraction;
    double edge_fraction;
    bool drop_negative;
    bool compact_labels;
    bool call_tree;
    bool intel_syntax;

    const char *source_path;
    const char *trim_path;
};

#define DEFAULT_REPORT_SETTINGS \
    ((struct report_settings){.divide_by = 1, \
                              .unit = "minimum", \
                              .trim = true, \
                              .node_count = -1, \
                              .node_fraction = 0.005, \
                              .edge_fraction = 0.001})
