#include "report/report.h"

#include "profile/names.h"

const struct report_kind report_kinds[] = {
    {"top", write_top, 0, "a table of the functions that cost the most"},
    {"text", write_top, 0, "the same as -top"},
    {"folded", write_folded, REPORT_SHOWS_ALL, "a line for each stack: root;...;leaf VALUE"},
    {"proto", write_proto, REPORT_IS_BINARY, "the profile as gzipped profile.proto"},
    {0},
};

const struct report_kind *report_kind_named(const char *name)
{
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(kind->name, name) == 0)
            return kind;
    return NULL;
}

struct error *report_generate(const struct report_kind *kind, struct profile *profile,
                              const struct report_settings *settings, struct warnings *warnings,
                              struct buffer *out)
{
    struct report_settings own = *settings;
    if (!own.trim || (kind->traits & REPORT_SHOWS_ALL)) {
        own.node_count = 0;
        own.node_fraction = own.edge_fraction = 0;
    }
    struct view view;
    TRY(view_init(&view, profile, &own, warnings));
    if (!view.total)
        warnings_add(warnings, "the profile has no samples of type %s", view_type_name(&view).text);
    profile_escape_strings(profile, !(kind->traits & REPORT_IS_BINARY));
    return kind->write(&view, out);
}
