#include "profile/merge.h"

#include "profile/sample_types.h"

#define NOT_YET UINT32_MAX

/* What the indexes of one source have become in the sum. Things are brought over on first use. */
struct import {
    struct profile_builder *builder;
    const struct profile *source;
    uint32_t *strings;
    uint32_t *mappings;
    uint32_t *functions;
    uint32_t *locations;
    uint32_t *label_sets;
    line_vector lines;
    label_vector labels;
};

static uint32_t *blank_table(size_t count)
{
    return memset(must_malloc(count * sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

static string_id import_string(struct import *import, string_id id)
{
    if (import->strings[id] == NOT_YET)
        import->strings[id] =
            profile_intern_text(import->builder->profile, profile_text(import->source, id));
    return import->strings[id];
}

static uint32_t import_mapping(struct import *import, uint32_t index)
{
    if (import->mappings[index] == NOT_YET) {
        struct mapping mapping = import->source->mappings.items[index];
        mapping.file = import_string(import, mapping.file);
        mapping.build_id = import_string(import, mapping.build_id);
        import->mappings[index] = builder_mapping(import->builder, mapping);
    }
    return import->mappings[index];
}

static uint32_t import_function(struct import *import, uint32_t index)
{
    if (import->functions[index] == NOT_YET) {
        struct function function = import->source->functions.items[index];
        function.name = import_string(import, function.name);
        function.system_name = import_string(import, function.system_name);
        function.file = import_string(import, function.file);
        import->functions[index] = builder_function(import->builder, function);
    }
    return import->functions[index];
}

static uint32_t import_location(struct import *import, uint32_t index)
{
    const struct profile *source = import->source;
    struct location location = source->locations.items[index];
    if (location.mapping != NO_MAPPING) {
        /* The binary may have been loaded at another address this time. */
        location.address -= source->mappings.items[location.mapping].start;
        location.mapping = import_mapping(import, location.mapping);
        location.address += import->builder->profile->mappings.items[location.mapping].start;
    }
    import->lines.count = 0;
    vector_append(&import->lines, location_lines(source, &location), location.line_count);
    vector_each (line, &import->lines)
        line->function = import_function(import, line->function);
    return import->locations[index] =
               builder_location(import->builder, location, import->lines.items);
}

static uint32_t import_label_set(struct import *import, uint32_t index)
{
    if (import->label_sets[index] == NOT_YET) {
        struct label_list labels = profile_labels(import->source, index);
        import->labels.count = 0;
        vector_each (label, &labels)
            vector_push(&import->labels, {.key = import_string(import, label->key),
                                          .text = import_string(import, label->text),
                                          .unit = import_string(import, label->unit),
                                          .number = label->number});
        import->label_sets[index] = profile_add_label_set(
            import->builder->profile, import->labels.items, import->labels.count);
    }
    return import->label_sets[index];
}

static struct error *import_samples(struct import *import)
{
    const struct profile *source = import->source;
    struct profile *sum = import->builder->profile;
    const uint32_t *locations = import->locations;
    bool overflowed = false;
    vector_each (sample, &source->samples) {
        if (sample_is_zero(source, sample))
            continue;
        uint32_t *stack = sample_frames(source, sample);
        for (uint32_t *frame = stack, *end = stack + sample->depth; frame < end; frame++)
            *frame =
                locations[*frame] != NOT_YET ? locations[*frame] : import_location(import, *frame);
        int64_t *values = builder_sample(import->builder, stack, sample->depth,
                                         import_label_set(import, sample->label_set));
        for (size_t i = 0; i < sum->sample_types.count; i++)
            overflowed |=
                __builtin_add_overflow(values[i], sample_values(source, sample)[i], &values[i]);
        if (sum->frames.count > PROFILE_MAX_FRAMES)
            return error_new("the sum has more frames than the limit of %d", PROFILE_MAX_FRAMES);
    }
    return overflowed ? error_new("overflow: a sum does not fit in 64 bits") : NULL;
}

static void keep_first(struct import *import, string_id *kept, string_id offered)
{
    if (!*kept)
        *kept = import_string(import, offered);
}

static void import_header(struct import *import)
{
    const struct profile *source = import->source;
    struct profile *sum = import->builder->profile;
    if (!sum->sample_types.count)
        vector_each (type, &source->sample_types)
            vector_push(&sum->sample_types,
                        {import_string(import, type->type), import_string(import, type->unit)});
    if (source->time_ns && (!sum->time_ns || source->time_ns < sum->time_ns))
        sum->time_ns = source->time_ns;
    if (__builtin_add_overflow(sum->duration_ns, source->duration_ns, &sum->duration_ns))
        sum->duration_ns = INT64_MAX;
    sum->period = GREATER(sum->period, source->period);
    keep_first(import, &sum->period_type.type, source->period_type.type);
    keep_first(import, &sum->period_type.unit, source->period_type.unit);
    keep_first(import, &sum->default_sample_type, source->default_sample_type);
    keep_first(import, &sum->doc_url, source->doc_url);
    if (!sum->drop_frames)
        sum->keep_frames = import_string(import, source->keep_frames);
    keep_first(import, &sum->drop_frames, source->drop_frames);
    vector_each (comment, &source->comments)
        profile_add_comment(sum, profile_text(source, *comment));
    vector_each (command_line, &source->command_lines)
        profile_add_command_line(sum, profile_text(source, *command_line));
    if (!sum->mappings.count && source->mappings.count)
        import_mapping(import, 0);
}

/* The source has the sum's sample types. Its stacks are overwritten. */
static struct error *import_profile(struct merger *merger, struct profile *source)
{
    AUTO_FREE uint32_t *strings = blank_table(string_table_size(&source->strings));
    AUTO_FREE uint32_t *mappings = blank_table(source->mappings.count);
    AUTO_FREE uint32_t *functions = blank_table(source->functions.count);
    AUTO_FREE uint32_t *locations = blank_table(source->locations.count);
    AUTO_FREE uint32_t *label_sets = blank_table(source->label_sets.count);
    struct import import = {.builder = &merger->builder,
                            .source = source,
                            .strings = strings,
                            .mappings = mappings,
                            .functions = functions,
                            .locations = locations,
                            .label_sets = label_sets};
    import_header(&import);
    struct error *error = import_samples(&import);
    vector_free(&import.lines);
    vector_free(&import.labels);
    return error;
}

/* Indexes the sum for more to be added, and drops what only samples of zero were using. */
static struct error *rebuild(struct merger *merger)
{
    AUTO_PROFILE struct profile old = merger->sum;
    builder_deinit(&merger->builder);
    profile_init(&merger->sum);
    merger->builder.profile = &merger->sum;
    return import_profile(merger, &old);
}

struct error *merger_add(struct merger *merger, struct profile *profile, struct warnings *warnings)
{
    if (merger->added++ == 0) {
        merger->sum = *profile;
        *profile = (struct profile){0};
        return NULL;
    }
    TRY(profiles_agree_on_types(&merger->sum, profile, warnings));
    if (merger->added == 2)
        TRY(rebuild(merger));
    return import_profile(merger, profile);
}

struct error *merger_finish(struct merger *merger, struct profile *result)
{
    if (merger->added > 1) {
        bool has_zeroes = false;
        vector_each (sample, &merger->sum.samples)
            has_zeroes |= sample_is_zero(&merger->sum, sample);
        if (has_zeroes)
            TRY(rebuild(merger));
        TRY(profile_validate(&merger->sum));
    }
    profile_deinit(result);
    *result = merger->sum;
    merger->sum = (struct profile){0};
    return NULL;
}

void merger_deinit(struct merger *merger)
{
    builder_deinit(&merger->builder);
    profile_deinit(&merger->sum);
}

struct error *profile_merge_equal_samples(struct profile *profile)
{
    AUTO_MERGER struct merger merger = {.sum = *profile};
    *profile = (struct profile){0};
    struct error *error = rebuild(&merger);
    *profile = merger.sum;
    merger.sum = (struct profile){0};
    return error;
}
