#include "profile/profile.h"

#include <ctype.h>

#include "base/buffer.h"

void profile_init(struct profile *profile)
{
    *profile = (struct profile){0};
    vector_push(&profile->label_sets, {0, 0});
    /* So that the start of an empty run is never an offset from NULL. */
    vector_reserve(&profile->lines, 1);
    vector_reserve(&profile->labels, 1);
    vector_reserve(&profile->frames, 1);
    vector_reserve(&profile->values, 1);
}

#define EACH_ARRAY(action) \
    action(sample_types) action(comments) action(command_lines) action(mappings) action(functions) \
        action(lines) action(locations) action(labels) action(label_sets) action(samples) \
            action(frames) action(values)

void profile_init_copy(struct profile *copy, const struct profile *profile)
{
    *copy = *profile;
#define COPY(array) \
    memset(&copy->array, 0, sizeof copy->array); \
    vector_reserve(&copy->array, 1); \
    vector_append(&copy->array, profile->array.items, profile->array.count);
    EACH_ARRAY(COPY)
    string_table_init_copy(&copy->strings, &profile->strings);
    id_index_init_copy(&copy->label_set_index, &profile->label_set_index);
}

void profile_deinit(struct profile *profile)
{
#define FREE(array) vector_free(&profile->array);
    EACH_ARRAY(FREE)
    string_table_deinit(&profile->strings);
    id_index_deinit(&profile->label_set_index);
    *profile = (struct profile){0};
}

static struct error *check_sums(const struct profile *profile)
{
    uint64_t sums[PROFILE_MAX_SAMPLE_TYPES] = {0};
    vector_each (sample, &profile->samples) {
        const int64_t *values = sample_values(profile, sample);
        for (size_t type = 0; type < profile->sample_types.count; type++) {
            sums[type] += values[type] < 0 ? -(uint64_t)values[type] : (uint64_t)values[type];
            if (sums[type] > INT64_MAX)
                return error_new("overflow: the total of %s does not fit in 64 bits",
                                 profile_string(profile, profile->sample_types.items[type].type));
        }
    }
    return NULL;
}

static bool has_too_many_inlined_frames(const struct profile *profile)
{
    uint64_t deepest = 0;
    vector_each (location, &profile->locations)
        deepest = GREATER(deepest, location->line_count);
    if (deepest * profile->frames.count <= PROFILE_MAX_INLINED_FRAMES)
        return false;
    uint64_t count = 0;
    vector_each (frame, &profile->frames)
        count += vector_at(&profile->locations, *frame).line_count;
    return count > PROFILE_MAX_INLINED_FRAMES;
}

struct error *profile_validate(const struct profile *profile)
{
    if (profile->sample_types.count > PROFILE_MAX_SAMPLE_TYPES)
        return error_new("more sample types than the limit of %d", PROFILE_MAX_SAMPLE_TYPES);
    if (profile->frames.count > PROFILE_MAX_FRAMES)
        return error_new("more frames than the limit of %d", PROFILE_MAX_FRAMES);
    vector_each (sample, &profile->samples)
        if (sample->depth > PROFILE_MAX_DEPTH)
            return error_new("a stack is deeper than the limit of %d frames", PROFILE_MAX_DEPTH);
    if (has_too_many_inlined_frames(profile))
        return error_new("more frames, with the inlined ones, than the limit of %d",
                         PROFILE_MAX_INLINED_FRAMES);
    return check_sums(profile);
}

void profile_add_sample_type(struct profile *profile, const char *type, const char *unit)
{
    string_id type_id = profile_intern(profile, type);
    vector_push(&profile->sample_types, {type_id, profile_intern(profile, unit)});
}

void profile_set_period(struct profile *profile, const char *type, const char *unit, int64_t period)
{
    profile->period_type.type = profile_intern(profile, type);
    profile->period_type.unit = profile_intern(profile, unit);
    profile->period = period;
}

static void add_once(struct profile *profile, u32_vector *list, struct text text)
{
    size_t known_strings = string_table_size(&profile->strings);
    string_id id = profile_intern_text(profile, text);
    for (size_t i = 0; id < known_strings && i < list->count; i++)
        if (list->items[i] == id)
            return;
    vector_push(list, id);
}

void profile_add_comment(struct profile *profile, struct text comment)
{
    add_once(profile, &profile->comments, comment);
}

void profile_add_command_line(struct profile *profile, struct text command_line)
{
    add_once(profile, &profile->command_lines, command_line);
}

/* Strings come before numbers. */
static bool label_precedes(const struct profile *profile, const struct label *a,
                           const struct label *b)
{
    if (!a->text != !b->text)
        return a->text;
    return a->key != b->key &&
           strcmp(profile_string(profile, a->key), profile_string(profile, b->key)) < 0;
}

static bool label_set_holds(const struct profile *profile, uint32_t set, const struct label *labels,
                            size_t count)
{
    struct label_list known = profile_labels(profile, set);
    if (known.count != count)
        return false;
    vector_each (label, &known) {
        if (label->key != labels->key || label->text != labels->text ||
            label->unit != labels->unit || label->number != labels->number)
            return false;
        labels++;
    }
    return true;
}

uint32_t profile_add_label_set(struct profile *profile, struct label *labels, size_t count)
{
    if (!count)
        return 0;
    /* An insertion sort: there are few, and the values of one key keep their order. */
    for (size_t i = 1; i < count; i++) {
        struct label moved = labels[i];
        size_t place = i;
        for (; place && label_precedes(profile, &moved, &labels[place - 1]); place--)
            labels[place] = labels[place - 1];
        labels[place] = moved;
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hash_pair(hash + ((uint64_t)labels[i].key << 32 | labels[i].text),
                         (uint64_t)labels[i].number + ((uint64_t)labels[i].unit << 40));
    id_index_each (candidate, &profile->label_set_index, hash)
        if (label_set_holds(profile, candidate.id, labels, count))
            return candidate.id;
    id_index_add(&profile->label_set_index, hash, profile->label_sets.count);
    vector_push(&profile->label_sets, {(uint32_t)profile->labels.count, (uint32_t)count});
    vector_append(&profile->labels, labels, count);
    return (uint32_t)profile->label_sets.count - 1;
}

uint32_t profile_add_location(struct profile *profile, struct location location,
                              const struct line *lines)
{
    location.first_line = (uint32_t)profile->lines.count;
    vector_append(&profile->lines, lines, location.line_count);
    vector_push(&profile->locations, location);
    return (uint32_t)profile->locations.count - 1;
}

int64_t *profile_add_sample(struct profile *profile, const uint32_t *frames, size_t depth,
                            uint32_t label_set)
{
    vector_push(&profile->samples, {.first_frame = (uint32_t)profile->frames.count,
                                    .depth = (uint32_t)depth,
                                    .label_set = label_set});
    vector_append(&profile->frames, frames, depth);
    size_t types = profile->sample_types.count;
    return memset(vector_extend(&profile->values, types), 0, types * sizeof(int64_t));
}

void profile_make_main_mapping(struct profile *profile, uint32_t mapping)
{
    if (!mapping)
        return;
    struct mapping first = profile->mappings.items[0];
    profile->mappings.items[0] = profile->mappings.items[mapping];
    profile->mappings.items[mapping] = first;
    vector_each (location, &profile->locations)
        if (location->mapping == 0 || location->mapping == mapping)
            location->mapping = mapping - location->mapping;
}

static bool may_be_program(const char *path)
{
    for (const char *at = path; (at = strstr(at, ".so")); at++)
        if (!at[3] || ((at[3] == '.' || at[3] == '_') && isdigit((unsigned char)at[4])))
            return false;
    return *path && *path != '[' && !starts_with(path, "/anon_hugepage");
}

void profile_guess_main_mapping(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->mappings.count; i++) {
        if (may_be_program(profile_string(profile, profile->mappings.items[i].file))) {
            profile_make_main_mapping(profile, i);
            return;
        }
    }
}

void profile_keep_samples(struct profile *profile,
                          bool (*keep)(void *context, struct profile *, struct sample *),
                          void *context)
{
    size_t types = profile->sample_types.count;
    struct sample *kept = profile->samples.items;
    vector_each (sample, &profile->samples) {
        if (!keep(context, profile, sample))
            continue;
        if (kept != sample) {
            *kept = *sample;
            memcpy(sample_values(profile, kept), sample_values(profile, sample),
                   types * sizeof(int64_t));
        }
        kept++;
    }
    profile->samples.count = (size_t)(kept - profile->samples.items);
    profile->values.count = profile->samples.count * types;
}

static bool find_type_named(const struct profile *profile, const char *name, size_t *index)
{
    for (size_t i = 0; i < profile->sample_types.count; i++) {
        if (strcmp(profile_string(profile, profile->sample_types.items[i].type), name) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

struct error *profile_find_sample_type(const struct profile *profile, const char *wanted,
                                       size_t *index)
{
    size_t count = profile->sample_types.count;
    if (!count)
        return error_new("the profile has no sample types");
    *index = count - 1;
    if (!wanted || !*wanted) {
        if (profile->default_sample_type)
            find_type_named(profile, profile_string(profile, profile->default_sample_type), index);
        return NULL;
    }
    if (!wanted[strspn(wanted, "0123456789")]) {
        *index = strtoull(wanted, NULL, 10);
        return *index < count
                   ? NULL
                   : error_new("sample_index %s is outside the range [0..%zu]", wanted, count - 1);
    }
    /* Old heap profiles have just "space" and "objects". */
    if (find_type_named(profile, wanted, index) ||
        (starts_with(wanted, "inuse_") &&
         find_type_named(profile, wanted + strlen("inuse_"), index)))
        return NULL;
    AUTO_BUFFER struct buffer names = {0};
    vector_each (type, &profile->sample_types)
        buffer_printf(&names, " %s", profile_string(profile, type->type));
    bool wants_heap = starts_with(wanted, "inuse_") || starts_with(wanted, "alloc_");
    return error_new("sample_index \"%s\" must be one of:%s%s", wanted, buffer_string(&names),
                     wants_heap ? " (a recording has heap samples if it was made with --heap)"
                                : "");
}
