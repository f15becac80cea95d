#include "report/view.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/scan.h"

enum {
    SHOWN_FILTER_WIDTH = 80
};

/* Sums magnitudes, so that gains and losses do not cancel. With -diff_base, of the base alone. */
static int64_t compute_total(const struct view *view)
{
    struct profile *profile = view->profile;
    AUTO_FREE bool *is_base = must_calloc(profile->label_sets.count, sizeof *is_base);
    string_id key = profile_intern(profile, DIFF_BASE_KEY);
    for (uint32_t set = 0; set < profile->label_sets.count; set++) {
        struct label_list labels = profile_labels(profile, set);
        vector_each (label, &labels)
            is_base[set] |=
                label->key == key && text_is(profile_text(profile, label->text), "true");
    }
    struct weight totals[2] = {0};
    vector_each (sample, &profile->samples) {
        struct weight weight = view_weight(view, sample);
        weight_add(&totals[is_base[sample->label_set]],
                   (struct weight){.sum = llabs(weight.sum), .divisor = weight.divisor});
    }
    if (totals[true].sum > 0)
        return weight_value(totals[true]);
    weight_add(&totals[false], totals[true]);
    return weight_value(totals[false]);
}

static bool is_set(const char *setting)
{
    return setting && *setting;
}

struct error *view_init(struct view *view, struct profile *profile,
                        const struct report_settings *settings, bool shows_all_types,
                        struct warnings *warnings)
{
    *view = (struct view){.profile = profile, .settings = *settings, .warnings = warnings};
    TRY(profile_find_sample_type(profile, settings->sample_index, &view->value_index));
    view->output_unit = settings->unit && *settings->unit ? settings->unit : "minimum";
    view->shows_waits = profile_type_counts_waits(profile, view->value_index);
    if (!shows_all_types)
        profile_part_waits_from_rest(profile, view->value_index);
    /* Whoever asks about some of the program gets all of that. */
    const struct filters *filters = &settings->filters;
    if (!settings->keeps_idle && !is_set(filters->focus) && !is_set(filters->tag_focus))
        view->idle = profile_leave_out_idle(profile, view->value_index);
    profile_add_tag_frames(profile, settings->tag_root, true, view->output_unit, warnings);
    profile_add_tag_frames(profile, settings->tag_leaf, false, view->output_unit, warnings);
    view->total = compute_total(view);
    if (!view->total)
        warnings_add(warnings, "the profile has no samples of type %s%s", view_type_name(view).text,
                     starts_with(view_type_name(view).text, "inuse_")
                         ? ": nothing that was sampled is in use; try -alloc_space, or for a "
                           "recording -at=peak"
                         : "");
    TRY(profile_filter(profile, &settings->filters, warnings));
    if (settings->relative_percentages)
        view->total = compute_total(view);
    return NULL;
}

void view_deinit(struct view *view)
{
    map_deinit(&view->tag_units);
}

int64_t view_divided(const struct view *view, int64_t value)
{
    return scale_value(value, 1 / view->settings.divide_by);
}

int64_t view_whole_units(const struct view *view, int64_t value)
{
    value = view_divided(view, value);
    double scaled = unit_scale(value, view_sample_unit(view), view->output_unit).value;
    return scaled == (double)value ? value : scale_value(1, scaled);
}

struct figure view_figure(const struct view *view, int64_t value)
{
    return format_value(view_divided(view, value), view_sample_unit(view), view->output_unit);
}

struct figure view_figure_or_dot(const struct view *view, int64_t value)
{
    return value ? view_figure(view, value) : (struct figure){"."};
}

struct figure view_percent(const struct view *view, int64_t value)
{
    return format_percent(value, view->total);
}

struct figure view_type_name(const struct view *view)
{
    struct figure name;
    string_id type = view->profile->sample_types.items[view->value_index].type;
    snprintf(name.text, sizeof name.text, "%s%s", view->settings.mean ? "mean_" : "",
             profile_string(view->profile, type));
    return name;
}

static void describe_duration(const struct view *view, struct buffer *out)
{
    int64_t duration = view->profile->duration_ns;
    buffer_printf(out, "Duration: %s, Total samples = %s ",
                  format_value(duration, "ns", "auto").text, view_figure(view, view->total).text);
    struct scaled busy = unit_scale(view->total, view_sample_unit(view), "nanoseconds");
    if (strcmp(busy.unit, "ns") == 0 && busy.value != 0)
        buffer_printf(out, "(%s)", format_percent(scale_value(1, busy.value), duration).text);
    buffer_add_char(out, '\n');
}

void view_add_comment(const struct view *view, string_id comment, struct buffer *out)
{
    /* A comment, unlike a name, may have several lines. */
    struct text rest = profile_text(view->profile, comment);
    for (struct text line; text_split(rest, "\\x0a", &line, &rest);)
        buffer_printf(out, "%.*s\n", TEXT_ARGS(line));
    buffer_printf(out, "%.*s\n", TEXT_ARGS(rest));
}

void view_describe_idle(const struct view *view, struct buffer *out)
{
    if (!view->idle.value)
        return;
    buffer_printf(out, "Left out: %s of ", view_figure(view, view->idle.value).text);
    idle_sum_describe(view->idle, out);
    buffer_add_string(out, ", waiting for work (-idle keeps it)\n");
}

void view_describe_filters(const struct view *view, struct buffer *out)
{
    view_describe_idle(view, out);
    const struct filters *filters = &view->settings.filters;
    const char *const named[][2] = {
        {"focus", filters->focus},
        {"ignore", filters->ignore},
        {"hide", filters->hide},
        {"show", filters->show},
        {"show_from", filters->show_from},
        {"tagfocus", filters->tag_focus},
        {"tagignore", filters->tag_ignore},
        {"tagshow", filters->tag_show},
        {"taghide", filters->tag_hide},
    };
    const char *heading = "Active filters:\n";
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (!is_set(named[i][1]))
            continue;
        AUTO_FREE char *filter = format_string("%s=%s", named[i][0], named[i][1]);
        struct text shown = text_head(text_of(filter), SHOWN_FILTER_WIDTH);
        buffer_printf(out, "%s   ", heading);
        escape_printable(out, shown);
        buffer_add_string(out, *text_end(shown) ? "…\n" : "\n");
        heading = "";
    }
}

void view_describe_profile(const struct view *view, struct buffer *out)
{
    const struct profile *profile = view->profile;
    const struct mapping *program = profile->mappings.count ? profile->mappings.items : NULL;
    if (program && program->file)
        buffer_printf(out, "File: %s\n", path_base(profile_string(profile, program->file)));
    if (program && program->build_id)
        buffer_printf(out, "Build ID: %s\n", profile_string(profile, program->build_id));
    vector_each (comment, &profile->comments)
        if (*profile_string(profile, *comment) != '#')
            view_add_comment(view, *comment, out);
    if (*view_type_name(view).text)
        buffer_printf(out, "Type: %s\n", view_type_name(view).text);
    if (profile->doc_url)
        buffer_printf(out, "Doc: %s\n", profile_string(profile, profile->doc_url));
    char time[64];
    struct tm parts;
    if (profile->time_ns && localtime_r(&(time_t){profile->time_ns / SECOND}, &parts) &&
        strftime(time, sizeof time, "%Y-%m-%d %H:%M:%S %Z", &parts))
        buffer_printf(out, "Time: %s\n", time);
    if (profile->duration_ns)
        describe_duration(view, out);
}

struct error *view_no_match(const struct view *view)
{
    return error_new("no matches found for regexp: %s", view->settings.subject);
}
