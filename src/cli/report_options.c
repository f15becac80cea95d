#include "cli/report_options.h"

#include "base/file.h"
#include "base/regex.h"
#include "cli/messages.h"
#include "recording/destination.h"

struct error *set_sample_type(const struct option *option, void *field, const char *value)
{
    struct report_settings *settings = field;
    bool is_chosen;
    TRY(set_flag(option, &is_chosen, value));
    if (is_chosen) {
        settings->sample_index = option->data;
        settings->mean |= starts_with(option->name, "mean_");
    }
    return NULL;
}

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
#define CHOICE(value) (&(const int){value})
#define GRANULARITY(flag, value, text) \
    { \
        .name = (flag), .set = set_to_choice, .offset = SETTING(granularity), .help = (text), \
        .data = CHOICE(value) \
    }
#define SORT(flag, value, text) \
    { \
        .name = (flag), .set = set_to_choice, .offset = SETTING(sort), .help = (text), \
        .data = CHOICE(value) \
    }

static const struct option value_options[] = {
    {.name = "sample_index",
     .value_name = "TYPE",
     .set = set_text,
     .offset = SETTING(sample_index),
     .help = "the sample type to show, by name or number"},
    {.name = "mean",
     .set = set_flag,
     .offset = SETTING(mean),
     .help = "divide by the first sample type, such as a count"},
    {.name = "divide_by",
     .value_name = "N",
     .set = set_positive_real,
     .offset = SETTING(divide_by),
     .help = "divide every figure by N"},
    {.name = "unit",
     .value_name = "UNIT",
     .set = set_unit,
     .offset = SETTING(unit),
     .help = "show figures in this unit, such as ms or MB"},
    {.name = "relative_percentages",
     .set = set_flag,
     .offset = SETTING(relative_percentages),
     .help = "percentages are of what the filters leave"},
    {.name = "drop_negative",
     .set = set_flag,
     .offset = SETTING(drop_negative),
     .help = "leave out what costs less than in the base"},
    {0},
};

static const struct option filter_options[] = {
    {.name = "focus",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.focus),
     .help = "keep the stacks that have a matching frame"},
    {.name = "ignore",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.ignore),
     .help = "drop those stacks"},
    {.name = "show",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.show),
     .help = "keep only the matching frames"},
    {.name = "hide",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.hide),
     .help = "drop those frames; their callers bear the cost"},
    {.name = "show_from",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.show_from),
     .help = "start each stack at its outermost match"},
    {.name = "prune_from",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.prune_from),
     .help = "end each stack at its innermost match"},
    {.name = "tagfocus",
     .value_name = "TEST",
     .set = set_text,
     .offset = SETTING(filters.tag_focus),
     .help = "keep samples by tag: [KEY=]REGEX, or a range, as in bytes=1kb:4mb"},
    {.name = "tagignore",
     .value_name = "TEST",
     .set = set_text,
     .offset = SETTING(filters.tag_ignore),
     .help = "drop those samples"},
    {.name = "idle",
     .set = set_flag,
     .offset = SETTING(keeps_idle),
     .help = "keep the waits of threads that have nothing to do"},
    {.name = "tagshow",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.tag_show),
     .help = "keep only the tags with a matching key"},
    {.name = "taghide",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = SETTING(filters.tag_hide),
     .help = "drop those tags"},
    {.name = "tagroot",
     .value_name = "KEY,...",
     .set = set_text,
     .offset = SETTING(tag_root),
     .help = "add the values of these tags as frames at the root"},
    {.name = "tagleaf",
     .value_name = "KEY,...",
     .set = set_text,
     .offset = SETTING(tag_leaf),
     .help = "add them at the leaf"},
    {0},
};

static const struct option layout_options[] = {
    GRANULARITY("functions", BY_FUNCTION, "a row for each function (default)"),
    GRANULARITY("filefunctions", BY_FILE_AND_FUNCTION, "for each function in each file"),
    GRANULARITY("files", BY_FILE, "named by file"),
    GRANULARITY("lines", BY_LINE, "for each source line"),
    GRANULARITY("addresses", BY_ADDRESS, "for each address"),
    {.name = "granularity",
     .value_name = "KIND",
     .set = set_choice,
     .offset = SETTING(granularity),
     .data =
         (const char *const[]){"functions", "filefunctions", "files", "lines", "addresses", NULL}},
    {.name = "noinlines",
     .set = set_flag,
     .offset = SETTING(no_inlines),
     .help = "count inlined functions as their callers"},
    {.name = "showcolumns",
     .set = set_flag,
     .offset = SETTING(show_columns),
     .help = "with lines, tell columns apart too"},
    SORT("flat", SORT_FLAT, "sort by a function's own cost (default)"),
    SORT("cum", SORT_CUM, "sort by its cost with its callees"),
    {.name = "sort",
     .value_name = "ORDER",
     .set = set_choice,
     .offset = SETTING(sort),
     .data = (const char *const[]){"flat", "cum", NULL}},
    {.name = "nodecount",
     .value_name = "N",
     .set = set_integer,
     .offset = SETTING(node_count),
     .help = "show at most N rows or nodes"},
    {.name = "nodefraction",
     .value_name = "F",
     .set = set_real,
     .offset = SETTING(node_fraction),
     .help = "hide those below F of the total (default: 0.005)"},
    {.name = "edgefraction",
     .value_name = "F",
     .set = set_real,
     .offset = SETTING(edge_fraction),
     .help = "hide calls below F of the total (default: 0.001)"},
    {.name = "trim",
     .set = set_flag,
     .offset = SETTING(trim),
     .help = "trim=false turns the three above off"},
    {.name = "call_tree",
     .set = set_flag,
     .offset = SETTING(call_tree),
     .help = "in graphs, a node for each path to a function"},
    {.name = "compact_labels",
     .set = set_flag,
     .offset = SETTING(compact_labels),
     .help = "a shorter heading"},
    {.name = "intel_syntax",
     .set = set_flag,
     .offset = SETTING(intel_syntax),
     .help = "for disasm, in place of AT&T's"},
    {.name = "source_path",
     .value_name = "DIR:...",
     .set = set_text,
     .offset = SETTING(source_path),
     .help = "where to look for source files"},
    {.name = "trim_path",
     .value_name = "DIR:...",
     .set = set_text,
     .offset = SETTING(trim_path),
     .help = "prefixes to take off their paths first"},
    {.name = "output",
     .value_name = "FILE",
     .set = set_text,
     .offset = offsetof(struct report_request, output),
     .help = "write the report to FILE"},
    {0},
};

void report_option_tables(struct option_table *tables, struct report_request *request)
{
    tables[0] =
        (struct option_table){.heading = "Values", .options = value_options, .target = request};
    tables[1] =
        (struct option_table){.heading = "Filters", .options = filter_options, .target = request};
    tables[2] = (struct option_table){
        .heading = "Rows and layout", .options = layout_options, .target = request};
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
