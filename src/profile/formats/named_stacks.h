/* What the text formats whose frames are names share. Equal stacks are summed as they are read. */
#pragma once

#include "profile/builder.h"

struct named_stacks {
    struct profile_builder builder;
    /* Of the sample being read. */
    u32_vector frames; /* leaf first */
    label_vector labels;
    bool overflowed;
};

#define AUTO_NAMED_STACKS CLEANUP(named_stacks_deinit)

void named_stacks_add_frame(struct named_stacks *stacks, struct function function, int64_t line,
                            struct location location);
void named_stacks_add_label(struct named_stacks *stacks, const char *key, struct text text);
/* Ends the sample being read. There is a value for each of the profile's types. */
void named_stacks_add_sample(struct named_stacks *stacks, const int64_t *values);
struct error *named_stacks_check(const struct named_stacks *stacks);
void named_stacks_deinit(struct named_stacks *stacks);
