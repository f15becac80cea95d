#include "report/view.h"

#include <stdio.h>

#include "base/clock.h"

static int64_t compute_total(const struct view *view)
{
    struct weight total = {0};
    vector_each (sample, &view->profile->samples) {
        struct weight weight = view_weight(view, sample);
        weight_add(&total, (struct weight){llabs(weight.sum), weight.divisor});
    }
    return weight_value(total);
}

struct error *view_init(struct view *view, struct profile *profile,
                        const struct report_settings *settings, struct warnings *warnings)
{
    *view = (struct view){.profile = profile, .settings = *settings, .warnings = warnings};
    TRY(profile_find_sample_type(profile, settings->sample_index, &view->value_index));
    view->output_unit = settings->unit;
    view->total = compute_total(view);
    return NULL;
}

int64_t scale_value(int64_t value, double factor)
{
    double scaled = (double)value * factor;
    if (scaled >= 0x1p63 || scaled <= -0x1p63)
        return scaled > 0 ? INT64_MAX : -INT64_MAX;
    return (int64_t)scaled;
}

int64_t view_divided(const struct view *view, int64_t value)
{
    return view->settings.divide_by == 1 ? value : scale_value(value, 1 / view->settings.divide_by);
}

struct figure view_figure(const struct view *view, int64_t value)
{
    return format_value(view_divided(view, value), view_sample_unit(view), view->output_unit);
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
            buffer_printf(out, "%s\n", profile_string(profile, *comment));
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
