#include "cli/report_options.h"

#include "base/file.h"
#include "base/regex.h"
#include "cli/messages.h"
#include "recording/destination.h"

static struct error *set_pattern(const struct option *option, void *field, const char *value)
{
    AUTO_REGEX struct regex *regex = NULL;
    TRY(regex_create(value, &regex));
    return set_text(option, field, value);
}

static struct error *set_unit(const struct option *option, void *field, const char *value)
{
    for (const char *at = value; *at; at++)
        if ((unsigned char)*at <= ' ')
            return error_new("a unit is one word, such as ms or MB");
    return set_text(option, field, value);
}

#define SETTING(name) offsetof(struct report_request, settings.name)
#define GRANULARITY(name, value, help) \
    { \
        name, NULL, set_to_choice, SETTING(granularity), help, &(const int) \
        { \
            value \
        } \
    }
#define SORT(name, value, help) \
    { \
        name, NULL, set_to_choice, SETTING(sort), help, &(const int) \
        { \
            value \
        } \
    }

static const struct option value_options[] = {
    {"sample_index", "TYPE", set_text, SETTING(sample_index),
     "the sample type to show, by name or number"},
    {"mean", NULL, set_flag, SETTING(mean), "divide by the first sample type, such as a count"},
    {"divide_by", "N", set_positive_real, SETTING(divide_by), "divide every figure by N"},
    {"unit", "UNIT", set_unit, SETTING(unit), "show figures in this unit, such as ms or MB"},
    {"relative_percentages", NULL, set_flag, SETTING(relative_percentages),
     "percentages are of what the filters leave"},
    {"drop_negative", NULL, set_flag, SETTING(drop_negative),
     "leave out what costs less than in the base"},
    {0},
};

static const struct option filter_options[] = {
    {"focus", "REGEX", set_pattern, SETTING(filters.focus),
     "keep the stacks that have a matching frame"},
    {"ignore", "REGEX", set_pattern, SETTING(filters.ignore), "drop those stacks"},
    {"show", "REGEX", set_pattern, SETTING(filters.show), "keep only the matching frames"},
    {"hide", "REGEX", set_pattern, SETTING(filters.hide),
     "drop those frames; their callers bear the cost"},
    {"show_from", "REGEX", set_pattern, SETTING(filters.show_from),
     "start each stack at its outermost match"},
    {"prune_from", "REGEX", set_pattern, SETTING(filters.prune_from),
     "end each stack at its innermost match"},
    {"tagfocus", "TEST", set_text, SETTING(filters.tag_focus),
     "keep samples by tag: [KEY=]REGEX, or a range, as in bytes=1kb:4mb"},
    {"tagignore", "TEST", set_text, SETTING(filters.tag_ignore), "drop those samples"},
    {"tagshow", "REGEX", set_pattern, SETTING(filters.tag_show),
     "keep only the tags with a matching key"},
    {"taghide", "REGEX", set_pattern, SETTING(filters.tag_hide), "drop those tags"},
    {"tagroot", "KEY,...", set_text, SETTING(tag_root),
     "add the values of these tags as frames at the root"},
    {"tagleaf", "KEY,...", set_text, SETTING(tag_leaf), "add them at the leaf"},
    {0},
};

static const struct option layout_options[] = {
    GRANULARITY("functions", BY_FUNCTION, "a row for each function (default)"),
    GRANULARITY("filefunctions", BY_FILE_AND_FUNCTION, "for each function in each file"),
    GRANULARITY("files", BY_FILE, "named by file"),
    GRANULARITY("lines", BY_LINE, "for each source line"),
    GRANULARITY("addresses", BY_ADDRESS, "for each address"),
    {"granularity", "KIND", set_choice, SETTING(granularity), NULL,
     (const char *const[]){"functions", "filefunctions", "files", "lines", "addresses", NULL}},
    {"noinlines", NULL, set_flag, SETTING(no_inlines), "count inlined functions as their callers"},
    {"showcolumns", NULL, set_flag, SETTING(show_columns), "with lines, tell columns apart too"},
    SORT("flat", SORT_FLAT, "sort by a function's own cost (default)"),
    SORT("cum", SORT_CUM, "sort by its cost with its callees"),
    {"sort", "ORDER", set_choice, SETTING(sort), NULL, (const char *const[]){"flat", "cum", NULL}},
    {"nodecount", "N", set_integer, SETTING(node_count), "show at most N rows or nodes"},
    {"nodefraction", "F", set_real, SETTING(node_fraction),
     "hide those below F of the total (default: 0.005)"},
    {"edgefraction", "F", set_real, SETTING(edge_fraction),
     "hide calls below F of the total (default: 0.001)"},
    {"trim", NULL, set_flag, SETTING(trim), "trim=false turns the three above off"},
    {"call_tree", NULL, set_flag, SETTING(call_tree),
     "in graphs, a node for each path to a function"},
    {"compact_labels", NULL, set_flag, SETTING(compact_labels), "a shorter heading"},
    {"intel_syntax", NULL, set_flag, SETTING(intel_syntax), "for disasm, in place of AT&T's"},
    {"source_path", "DIR:...", set_text, SETTING(source_path), "where to look for source files"},
    {"trim_path", "DIR:...", set_text, SETTING(trim_path),
     "prefixes to take off their paths first"},
    {"output", "FILE", set_text, offsetof(struct report_request, output),
     "write the report to FILE"},
    {0},
};

void report_option_tables(struct option_table *tables, struct report_request *request)
{
    tables[0] = (struct option_table){"Values", value_options, request};
    tables[1] = (struct option_table){"Filters", filter_options, request};
    tables[2] = (struct option_table){"Rows and layout", layout_options, request};
}

struct error *run_report(const struct report_kind *kind, struct profile *profile,
                         const struct report_request *request, bool prefers_files)
{
    struct warnings warnings = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct error *error = report_generate(kind, profile, &request->settings, &warnings, &out);
    say_warnings(&warnings);
    TRY(error);
    bool has_output = request->output && *request->output;
    if (has_output)
        return check_report_path(request->output)
                   ?: write_output(request->output, buffer_text(&out));
    if (!kind->file_suffix || !prefers_files)
        return write_output(NULL, buffer_text(&out));
    AUTO_FREE char *path = NULL;
    TRY(write_numbered_file("profile", kind->file_suffix, buffer_text(&out), &path));
    say("the report is in %s", path);
    return NULL;
}
