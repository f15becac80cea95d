/* Fills an empty profile, so that equal functions, locations and samples are stored once. */
#pragma once

#include "profile/profile.h"

/* Stands for a frame of Go's runtime whose name the text form leaves out. */
#define UNNAMED_RUNTIME_FRAME "runtime.<unnamed>"

struct profile_builder {
    struct profile *profile;
    struct id_index mappings;
    struct id_index functions;
    struct id_index locations;
    struct id_index samples;
    /* Profiles of one process list things in much the same order, so the next is tried first. */
    uint32_t likely_location;
    uint32_t likely_sample;
};

#define AUTO_BUILDER CLEANUP(builder_deinit)

/* The same part of the same binary is one mapping, wherever it was loaded. */
uint32_t builder_mapping(struct profile_builder *builder, struct mapping mapping);
uint32_t builder_function(struct profile_builder *builder, struct function function);
uint32_t builder_location(struct profile_builder *builder, struct location location,
                          const struct line *lines);
/* The values of the sample with this stack and these labels, for the caller to add to. */
int64_t *builder_sample(struct profile_builder *builder, const uint32_t *frames, size_t depth,
                        uint32_t label_set);
void builder_deinit(struct profile_builder *builder);
