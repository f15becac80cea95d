#include "profile/formats/named_stacks.h"

void named_stacks_add_frame(struct named_stacks *stacks, struct function function, int64_t line,
                            struct location location)
{
    /* One frame past the limit is enough for the profile to be refused. */
    if (stacks->frames.count > PROFILE_MAX_DEPTH)
        return;
    struct line only = {
        .function = builder_function(&stacks->builder, function), .line = line, .column = 0};
    location.line_count = function.name != 0;
    vector_push(&stacks->frames, builder_location(&stacks->builder, location, &only));
}

void named_stacks_add_label(struct named_stacks *stacks, const char *key, struct text text)
{
    struct profile *profile = stacks->builder.profile;
    if (text.length)
        vector_push(&stacks->labels, {.key = profile_intern(profile, key),
                                      .text = profile_intern_text(profile, text)});
}

void named_stacks_add_sample(struct named_stacks *stacks, const int64_t *values)
{
    struct profile *profile = stacks->builder.profile;
    uint32_t labels = profile_add_label_set(profile, stacks->labels.items, stacks->labels.count);
    int64_t *sums =
        builder_sample(&stacks->builder, stacks->frames.items, stacks->frames.count, labels);
    for (size_t i = 0; i < profile->sample_types.count; i++)
        stacks->overflowed |= __builtin_add_overflow(sums[i], values[i], &sums[i]);
    stacks->frames.count = stacks->labels.count = 0;
}

struct error *named_stacks_check(const struct named_stacks *stacks)
{
    return stacks->overflowed ? error_new("overflow: a stack's total does not fit in 64 bits")
                              : NULL;
}

void named_stacks_deinit(struct named_stacks *stacks)
{
    builder_deinit(&stacks->builder);
    vector_free(&stacks->frames);
    vector_free(&stacks->labels);
}
