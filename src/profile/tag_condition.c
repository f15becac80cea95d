/* The conditions of -tagfocus and -tagignore. */
#include <ctype.h>
#include <math.h>

#include "base/regex.h"
#include "base/scan.h"
#include "profile/tags.h"
#include "profile/units.h"

struct condition {
    struct text key; /* empty: any */
    bool is_range;
    double low;
    double high;
    struct figure unit;
    VECTOR(struct regex *) patterns;
    struct map tag_units;
};

static void condition_deinit(struct condition *condition)
{
    vector_each (pattern, &condition->patterns)
        regex_destroy(*pattern);
    vector_free(&condition->patterns);
    map_deinit(&condition->tag_units);
}

/* "64kb". The first bound sets the unit, and the second must convert to it. */
static bool parse_bound(struct condition *condition, struct text text, double *bound)
{
    int64_t number;
    scan_literal(&text, "+");
    if (!scan_integer(&text, &number) || text.length >= sizeof condition->unit.text)
        return false;
    for (size_t i = 0; i < text.length; i++)
        if (!isalpha((unsigned char)text.start[i]))
            return false;
    AUTO_FREE char *unit = copy_prefix(text.start, text.length);
    struct scaled scaled =
        unit_scale(number, unit, condition->is_range ? condition->unit.text : unit);
    if (condition->is_range && strcmp(scaled.unit, condition->unit.text) != 0)
        return false;
    memmove(condition->unit.text, scaled.unit, strlen(scaled.unit) + 1);
    condition->is_range = true;
    *bound = scaled.value;
    return true;
}

static bool parse_range(struct condition *condition, struct text text)
{
    struct text low = text;
    struct text high = text;
    text_split(text, ":", &low, &high);
    condition->low = -INFINITY;
    condition->high = INFINITY;
    return (low.length || high.length) &&
           (!low.length || parse_bound(condition, low, &condition->low)) &&
           (!high.length || parse_bound(condition, high, &condition->high));
}

static struct error *parse_condition(struct condition *condition, const char *source)
{
    struct text value = text_of(source);
    text_split(value, "=", &condition->key, &value);
    condition->is_range = parse_range(condition, value);
    AUTO_FREE char *patterns = copy_prefix(value.start, value.length);
    for (char *rest = patterns, *pattern; !condition->is_range && (pattern = strsep(&rest, ","));) {
        struct regex *regex;
        TRY(regex_create(*pattern ? pattern : "^", &regex));
        vector_push(&condition->patterns, regex);
    }
    return NULL;
}

static bool is_in_range(const struct condition *condition, const struct label *label)
{
    struct scaled scaled =
        unit_scale(label->number, tag_unit(&condition->tag_units, label), condition->unit.text);
    return strcmp(scaled.unit, condition->unit.text) == 0 && scaled.value >= condition->low &&
           scaled.value <= condition->high;
}

/* With a key, a pattern is matched against the value; without, against "key:value". */
static bool any_label_matches(const struct profile *profile, struct label_list labels,
                              const struct condition *condition, struct regex *pattern)
{
    vector_each (label, &labels) {
        if (!label->text != condition->is_range ||
            (condition->key.length &&
             !text_equal(condition->key, profile_text(profile, label->key))))
            continue;
        if (condition->is_range) {
            if (is_in_range(condition, label))
                return true;
            continue;
        }
        AUTO_FREE char *subject = format_string(
            "%s%s%s", condition->key.length ? "" : profile_string(profile, label->key),
            condition->key.length ? "" : ":", profile_string(profile, label->text));
        if (regex_matches(pattern, text_of(subject)))
            return true;
    }
    return false;
}

/* With a key, one of the patterns has to match; without, all. */
static bool holds(const struct profile *profile, struct label_list labels,
                  const struct condition *condition)
{
    if (condition->is_range)
        return any_label_matches(profile, labels, condition, NULL);
    size_t matching = 0;
    vector_each (pattern, &condition->patterns)
        matching += any_label_matches(profile, labels, condition, *pattern);
    return matching >= (condition->key.length ? 1 : condition->patterns.count);
}

static bool keep_by_label_set(void *kept, struct profile *profile, struct sample *sample)
{
    (void)profile;
    return ((const bool *)kept)[sample->label_set];
}

struct error *profile_filter_by_tag(struct profile *profile, const char *source, bool keep_matching,
                                    struct warnings *warnings)
{
    if (!source || !*source)
        return NULL;
    CLEANUP(condition_deinit) struct condition condition = {0};
    TRY(parse_condition(&condition, source));
    profile_tag_units(profile, &condition.tag_units, warnings);
    AUTO_FREE bool *kept = must_calloc(profile->label_sets.count, sizeof *kept);
    for (uint32_t set = 0; set < profile->label_sets.count; set++)
        kept[set] = holds(profile, profile_labels(profile, set), &condition) == keep_matching;
    vector_each (pattern, &condition.patterns)
        TRY(regex_check(*pattern));
    size_t before = profile->samples.count;
    profile_keep_samples(profile, keep_by_label_set, kept);
    if (profile->samples.count == (keep_matching ? 0 : before)) {
        warn_of_no_match(warnings, keep_matching ? "tagfocus" : "tagignore");
        if (condition.is_range)
            warnings_add(
                warnings,
                "\"%s\" was taken as a number or range; put a string tag's value in parentheses",
                source);
    }
    return NULL;
}
