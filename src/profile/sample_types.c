#include "profile/sample_types.h"

#include <math.h>

#include "base/buffer.h"
#include "profile/units.h"

static struct error *scale_type(struct profile *profile, size_t type, double factor)
{
    vector_each (sample, &profile->samples) {
        int64_t *value = &sample_values(profile, sample)[type];
        /* A whole factor, such as that between two units, loses nothing this way. */
        long double scaled =
            factor == floor(factor) ? (long double)*value * factor : round((double)*value * factor);
        if (!(fabsl(scaled) < 0x1p63L))
            return error_new("overflow: a scaled value does not fit in 64 bits");
        *value = (int64_t)scaled;
    }
    return NULL;
}

/* `kept` lists, for each new position, the old one. */
static void select_types(struct profile *profile, const size_t *kept, size_t count)
{
    size_t old_count = profile->sample_types.count;
    bool changes = count != old_count;
    struct value_type types[PROFILE_MAX_SAMPLE_TYPES];
    for (size_t i = 0; i < count; i++) {
        types[i] = profile->sample_types.items[kept[i]];
        changes |= kept[i] != i;
    }
    if (!changes)
        return;
    int64_t row[PROFILE_MAX_SAMPLE_TYPES];
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        for (size_t i = 0; i < count; i++)
            row[i] = profile->values.items[sample * old_count + kept[i]];
        memcpy(profile->values.items + sample * count, row, count * sizeof *row);
    }
    profile->values.count = profile->samples.count * count;
    profile->sample_types.count = 0;
    vector_append(&profile->sample_types, types, count);
}

static bool has_value(void *context, struct profile *profile, struct sample *sample)
{
    (void)context;
    return !sample_is_zero(profile, sample);
}

struct error *profile_keep_types(struct profile *profile, const char *const *names)
{
    size_t kept[PROFILE_MAX_SAMPLE_TYPES];
    size_t count = 0;
    for (; names[count]; count++)
        TRY(profile_find_sample_type(profile, names[count], &kept[count]));
    select_types(profile, kept, count);
    profile_keep_samples(profile, has_value, NULL);
    return NULL;
}

static char *list_types(const struct profile *profile)
{
    struct buffer list = {0};
    vector_each (type, &profile->sample_types)
        buffer_printf(&list, "%s%s/%s", list.count ? " " : "", profile_string(profile, type->type),
                      profile_string(profile, type->unit));
    return buffer_release(&list);
}

static bool is_same_type(const struct profile *first, struct value_type a,
                         const struct profile *second, struct value_type b)
{
    return text_equal(profile_text(first, a.type), profile_text(second, b.type)) &&
           units_convertible(profile_string(first, a.unit), profile_string(second, b.unit));
}

/* Changes `*unit` to `other` if that is finer. Returns what values have to be multiplied by. */
static double refine_unit(struct profile *profile, string_id *unit, const char *other)
{
    double factor = unit_scale(1, profile_string(profile, *unit), other).value;
    if (factor <= 1 || strcmp(profile_string(profile, *unit), other) == 0)
        return 1;
    *unit = profile_intern(profile, other);
    return factor;
}

static struct error *refine_units(struct profile *profile, const struct profile *other)
{
    for (size_t i = 0; i < profile->sample_types.count; i++) {
        double factor = refine_unit(profile, &profile->sample_types.items[i].unit,
                                    profile_string(other, other->sample_types.items[i].unit));
        if (factor != 1)
            TRY(scale_type(profile, i, factor));
    }
    if (is_same_type(profile, profile->period_type, other, other->period_type))
        profile->period = scale_value(profile->period,
                                      refine_unit(profile, &profile->period_type.unit,
                                                  profile_string(other, other->period_type.unit)));
    return NULL;
}

struct error *profiles_agree_on_types(struct profile *first, struct profile *second,
                                      struct warnings *warnings)
{
    size_t in_first[PROFILE_MAX_SAMPLE_TYPES];
    size_t in_second[PROFILE_MAX_SAMPLE_TYPES];
    bool taken[PROFILE_MAX_SAMPLE_TYPES] = {0};
    size_t count = 0;
    for (size_t i = 0; i < first->sample_types.count; i++) {
        for (size_t j = 0; j < second->sample_types.count; j++) {
            if (!taken[j] && is_same_type(first, first->sample_types.items[i], second,
                                          second->sample_types.items[j])) {
                taken[j] = true;
                in_first[count] = i;
                in_second[count++] = j;
                break;
            }
        }
    }
    if (count < first->sample_types.count || count < second->sample_types.count || !count) {
        AUTO_FREE char *ours = list_types(first);
        AUTO_FREE char *theirs = list_types(second);
        if (!count)
            return error_new("incompatible sample types: [%s] and [%s] have none in common", ours,
                             theirs);
        warnings_add(warnings, "only the sample types common to [%s] and [%s] are kept", ours,
                     theirs);
    }
    /* "samples" of CPU time and "samples" of anything else do not add up. */
    if (first->period_type.type && second->period_type.type &&
        !is_same_type(first, first->period_type, second, second->period_type))
        return error_new("incompatible period types: %s and %s",
                         profile_string(first, first->period_type.type),
                         profile_string(second, second->period_type.type));
    select_types(first, in_first, count);
    select_types(second, in_second, count);
    TRY(refine_units(first, second));
    return refine_units(second, first);
}

static double total_of(const struct profile *profile, size_t type)
{
    __int128 total = 0;
    vector_each (sample, &profile->samples)
        total += sample_values(profile, sample)[type];
    return (double)total;
}

struct error *profile_normalize(struct profile *profile, const struct profile *base)
{
    for (size_t type = 0; type < profile->sample_types.count; type++) {
        double total = total_of(profile, type);
        TRY(scale_type(profile, type, total != 0 ? total_of(base, type) / total : 0));
    }
    return NULL;
}
