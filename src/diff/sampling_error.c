#include "diff/sampling_error.h"

#include <math.h>

#include "base/clock.h"

/* Short waits are caught by looks, which come at least this often unless the user asks for fewer.
 */
#define LOOK_INTERVAL_NS (10 * MILLISECOND)

static bool find_type(const struct profile *profile, const char *tense, const char *what,
                      size_t *index)
{
    AUTO_FREE char *name = format_string("%.*s%s", (int)strlen("alloc_"), tense, what);
    for (*index = 0; *index < profile->sample_types.count; ++*index)
        if (strcmp(profile_string(profile, profile->sample_types.items[*index].type), name) == 0)
            return true;
    return false;
}

/* Where a profile does not say, its smallest value is taken for one draw. That errs on the safe
 * side. */
static double smallest_value(const struct view *view)
{
    double smallest = INFINITY;
    vector_each (sample, &view->profile->samples) {
        double value = fabs((double)view_weight(view, sample).sum);
        smallest = value > 0 ? fmin(smallest, value) : smallest;
    }
    return isinf(smallest) ? 0 : smallest;
}

static double grain_of(const struct view *view, const char *type)
{
    const struct profile *profile = view->profile;
    const struct value_type *shown = &profile->sample_types.items[view->value_index];
    if (view->shows_waits)
        return LOOK_INTERVAL_NS;
    if (!strcmp(type, "mapped_space") || !strcmp(type, "goroutine"))
        return 0;
    if (!strcmp(type, "samples"))
        return 1;
    return profile->period > 1 && profile->period_type.type == shown->type &&
                   profile->period_type.unit == shown->unit
               ? (double)profile->period
               : smallest_value(view);
}

struct sampling_error sampling_error_of(const struct view *view)
{
    const struct profile *profile = view->profile;
    const char *type = profile_string(profile, profile->sample_types.items[view->value_index].type);
    struct sampling_error error = {.view = view, .grain = grain_of(view, type)};
    if (HAS_PREFIX(type, "alloc_", "inuse_") &&
        find_type(profile, type, "objects", &error.objects) &&
        find_type(profile, type, "space", &error.bytes))
        error.heap_period =
            (double)(text_is(profile_text(profile, profile->period_type.type), "space")
                         ? profile->period
                         : profile->heap_period);
    return error;
}

/* A sum of N draws, where N is a Poisson count, has a variance of the sum times one draw. */
double sampling_error_variance(const struct sampling_error *error, const struct sample *sample)
{
    const int64_t *values = sample_values(error->view->profile, sample);
    double value = fabs((double)values[error->view->value_index]);
    if (error->heap_period == 0)
        return value * fmin(value, error->grain);
    if (error->heap_period == 1)
        return 0;
    double objects = fmax(fabs((double)values[error->objects]), 1);
    double size = fabs((double)values[error->bytes]) / objects;
    /* A block that was drawn stands for this many that were not. */
    double others = 1 / expm1((size + 1) / error->heap_period);
    return value * others * value / objects;
}
