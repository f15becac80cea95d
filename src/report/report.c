#include "report/report.h"

#include "base/subprocess.h"
#include "profile/names.h"

enum {
    DEFAULT_NODE_COUNT = 80,
    LISTING = REPORT_HAS_SUBJECT | REPORT_SHOWS_ALL,
};

const struct report_kind report_kinds[] = {
    {.name = "top",
     .write = write_top,
     .traits = REPORT_HAS_ALL_ROWS | REPORT_RANKS,
     .help = "a table of the functions that cost the most"},
    {.name = "text",
     .write = write_top,
     .traits = REPORT_HAS_ALL_ROWS | REPORT_RANKS,
     .help = "the same as top"},
    {.name = "tree",
     .write = write_tree,
     .traits = REPORT_RANKS,
     .help = "each function with its callers and callees"},
    {.name = "peek",
     .write = write_tree,
     .traits = LISTING,
     .help = "the callers and callees of the matching functions"},
    {.name = "list",
     .write = write_list,
     .traits = LISTING | REPORT_BY_LINE,
     .help = "their source, with the cost of each line"},
    {.name = "disasm",
     .write = write_disasm,
     .traits = LISTING | REPORT_BY_ADDRESS,
     .help = "their machine code, likewise"},
    {.name = "traces", .write = write_traces, .help = "every sample, with its stack and tags"},
    {.name = "tags", .write = write_tags, .help = "the cost of each value of each tag"},
    {.name = "raw",
     .write = write_raw,
     .traits = REPORT_IS_PROFILE,
     .help = "the profile's tables, as they are"},
    {.name = "comments", .write = write_comments, .help = "the profile's comments"},
    {.name = "folded", .write = write_folded, .help = "a line for each stack: root;...;leaf VALUE"},
    {.name = "flame",
     .write = write_flame,
     .traits = REPORT_RANKS,
     .file_suffix = ".svg",
     .help = "a flame graph, as an SVG file"},
    {.name = "dot",
     .write = write_dot,
     .traits = REPORT_RANKS,
     .help = "the call graph, in Graphviz's language"},
    {.name = "svg",
     .write = write_dot,
     .traits = REPORT_IS_LAID_OUT | REPORT_RANKS,
     .file_suffix = ".svg",
     .help = "the call graph, drawn by Graphviz"},
    {.name = "png",
     .write = write_dot,
     .traits = REPORT_IS_LAID_OUT | REPORT_RANKS,
     .file_suffix = ".png",
     .help = "likewise"},
    {.name = "pdf",
     .write = write_dot,
     .traits = REPORT_IS_LAID_OUT | REPORT_RANKS,
     .file_suffix = ".pdf",
     .help = "likewise"},
    {.name = "gif",
     .write = write_dot,
     .traits = REPORT_IS_LAID_OUT | REPORT_RANKS,
     .file_suffix = ".gif",
     .help = "likewise"},
    {.name = "ps",
     .write = write_dot,
     .traits = REPORT_IS_LAID_OUT | REPORT_RANKS,
     .file_suffix = ".ps",
     .help = "likewise"},
    {.name = "callgrind",
     .write = write_callgrind,
     .traits = REPORT_SHOWS_ALL | REPORT_BY_ADDRESS,
     .file_suffix = ".callgraph.out",
     .help = "the call graph, for KCachegrind"},
    {.name = "proto",
     .write = write_proto,
     .traits = REPORT_IS_PROFILE | REPORT_KEEPS_CONTROLS,
     .file_suffix = ".pb.gz",
     .help = "the profile, as gzipped profile.proto"},
    {.name = "topproto",
     .write = write_top_proto,
     .traits = REPORT_HAS_ALL_ROWS | REPORT_KEEPS_CONTROLS,
     .file_suffix = ".pb.gz",
     .help = "the rows of top, as a profile"},
    {0},
};

const struct report_kind *report_kind_named(const char *name)
{
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(kind->name, name) == 0)
            return kind;
    return NULL;
}

static struct report_settings settings_for(unsigned traits, struct report_settings settings)
{
    if (traits & (REPORT_BY_LINE | REPORT_BY_ADDRESS))
        settings.granularity = traits & REPORT_BY_LINE ? BY_LINE : BY_ADDRESS;
    if (settings.node_count < 0)
        settings.node_count = traits & REPORT_HAS_ALL_ROWS ? 0 : DEFAULT_NODE_COUNT;
    if (!settings.trim || (traits & REPORT_SHOWS_ALL)) {
        settings.node_count = 0;
        settings.node_fraction = settings.edge_fraction = 0;
    }
    if (!(traits & REPORT_HAS_SUBJECT))
        settings.subject = NULL;
    settings.keeps_idle |= !(traits & REPORT_RANKS);
    return settings;
}

static void remove_inlined_functions(struct profile *profile, bool keep_columns)
{
    vector_each (line, &profile->lines)
        line->column = keep_columns ? line->column : 0;
    vector_each (location, &profile->locations) {
        if (location->line_count > 1) {
            location->first_line += location->line_count - 1;
            location->line_count = 1;
        }
    }
    vector_each (mapping, &profile->mappings)
        mapping->has_inline_frames = false;
}

struct error *report_view_init(struct view *view, unsigned traits, struct profile *profile,
                               const struct report_settings *settings, struct warnings *warnings)
{
    struct report_settings own = settings_for(traits, *settings);
    TRY(view_init(view, profile, &own, traits & REPORT_IS_PROFILE, warnings));
    if ((traits & REPORT_IS_PROFILE) && own.no_inlines)
        remove_inlined_functions(profile, own.show_columns);
    profile_escape_strings(profile, !(traits & REPORT_KEEPS_CONTROLS));
    profile_tag_units(profile, &view->tag_units, warnings);
    return NULL;
}

struct error *report_generate(const struct report_kind *kind, struct profile *profile,
                              const struct report_settings *settings, struct warnings *warnings,
                              struct buffer *out)
{
    if ((kind->traits & REPORT_HAS_SUBJECT) && (!settings->subject || !*settings->subject))
        return error_new("%s needs a regular expression; \".\" matches every function", kind->name);
    AUTO_VIEW struct view view;
    TRY(report_view_init(&view, kind->traits, profile, settings, warnings));
    if (!(kind->traits & REPORT_IS_LAID_OUT))
        return kind->write(&view, out);

    AUTO_BUFFER struct buffer graph = {0};
    TRY(kind->write(&view, &graph));
    AUTO_FREE char *format = format_string("-T%s", kind->name);
    return error_wrap(
        subprocess_run((const char *[]){"dot", format, NULL}, buffer_text(&graph), out),
        "-%s needs Graphviz (-flame and -dot do not)", kind->name);
}

static struct error *write_summary(struct view *view, struct buffer *out)
{
    view_describe_profile(view, out);
    return NULL;
}

struct error *report_summary(struct profile *profile, const struct report_settings *settings,
                             struct warnings *warnings, struct buffer *out)
{
    return report_generate(&(struct report_kind){.name = "summary", .write = write_summary},
                           profile, settings, warnings, out);
}
