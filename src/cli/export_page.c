#include "cli/export_page.h"

#include "cli/messages.h"

struct error *set_saved_parts(const struct option *option, void *field, const char *value)
{
    (void)option;
    struct saved_parts *parts = field;
    AUTO_FREE char *names = copy_string(value);
    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        bool *part = !strcmp(name, "notes")      ? &parts->notes
                     : !strcmp(name, "source")   ? &parts->source
                     : !strcmp(name, "commands") ? &parts->commands
                                                 : NULL;
        if (!part)
            return error_new("\"%s\" is not one of notes, source, commands", name);
        *part = true;
    }
    return NULL;
}

struct error *export_page(const struct page_export *settings, source_vector sources,
                          bool repairs_clock, const char *output)
{
    CLEANUP(source_cache_deinit) struct source_cache cache = SOURCE_CACHE_INITIALIZER;
    const char *base = settings->base;
    const struct load_options load = {.sources = sources,
                                      .bases = {&base, base != NULL},
                                      .is_diff_base = base != NULL,
                                      .cache = &cache,
                                      .announce = say_line};
    const struct report_settings report = DEFAULT_REPORT_SETTINGS;
    const struct site_options options = {
        .load = &load, .settings = &report, .repairs_clock = repairs_clock};
    struct warnings warnings = {0};
    struct site *site;
    struct error *error = site_create(&options, &warnings, &site);
    say_warnings(&warnings);
    TRY(error);
    AUTO_BUFFER struct buffer page = {0};
    AUTO_BUFFER struct buffer left_out = {0};
    error = saved_page_write(site, settings->parts, &page, &left_out);
    site_destroy(site);
    TRY(error ?: write_output(output, buffer_text(&page)));
    say("%s (see --with)", buffer_string(&left_out));
    return NULL;
}
