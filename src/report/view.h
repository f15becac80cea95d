/* A profile as one report sees it: one sample type, its total, and the format of figures. */
#pragma once

#include "base/buffer.h"
#include "profile/idle_waits.h"
#include "profile/tags.h"
#include "profile/units.h"
#include "report/settings.h"

struct view {
    struct profile *profile;
    struct report_settings settings;
    struct warnings *warnings;
    size_t value_index;
    bool shows_waits;
    const char *output_unit;
    int64_t total;
    struct idle_sum idle; /* that was left out, and is no part of the total */
    struct map tag_units;
};

#define AUTO_VIEW CLEANUP(view_deinit)

/* Changes the profile as the settings ask. `shows_all_types`: the report is the profile itself. */
struct error *view_init(struct view *view, struct profile *profile,
                        const struct report_settings *settings, bool shows_all_types,
                        struct warnings *warnings);

void view_deinit(struct view *view);

static inline const char *view_sample_unit(const struct view *view)
{
    return profile_string(view->profile, view->profile->sample_types.items[view->value_index].unit);
}

/* A sum of values, and for -mean the sum of the counts that it is divided by. */
struct weight {
    int64_t sum;
    int64_t divisor;
};

static inline struct weight view_weight(const struct view *view, const struct sample *sample)
{
    const int64_t *values = sample_values(view->profile, sample);
    return (struct weight){.sum = values[view->value_index],
                           .divisor = view->settings.mean ? values[0] : 0};
}

static inline void weight_add(struct weight *weight, struct weight more)
{
    weight->sum += more.sum;
    weight->divisor += more.divisor;
}

static inline int64_t weight_value(struct weight weight)
{
    return weight.divisor ? weight.sum / weight.divisor : weight.sum;
}

/* Applies -divide_by. */
int64_t view_divided(const struct view *view, int64_t value);
/* In the output unit, for formats that have only integers. */
int64_t view_whole_units(const struct view *view, int64_t value);
struct figure view_figure(const struct view *view, int64_t value);
struct figure view_percent(const struct view *view, int64_t value);
/* "." for zero, as listings show it. */
struct figure view_figure_or_dot(const struct view *view, int64_t value);
/* "cpu", or "mean_cpu". */
struct figure view_type_name(const struct view *view);
/* The lines that say what the profile is of: its file, type, time and so on. */
void view_describe_profile(const struct view *view, struct buffer *out);
/* What was left out as idle, in a line; or nothing. */
void view_describe_idle(const struct view *view, struct buffer *out);
void view_describe_filters(const struct view *view, struct buffer *out);
void view_add_comment(const struct view *view, string_id comment, struct buffer *out);
/* For a report whose subject matches nothing. */
NEVER_NULL struct error *view_no_match(const struct view *view);
