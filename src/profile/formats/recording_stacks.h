/* Gathers the stacks of all a recording's chunks into one tree, and from it makes the samples. */
#pragma once

#include "base/map.h"
#include "profile/builder.h"
#include "recording/chunk.h"

enum recording_value {
    VALUE_SAMPLES,
    VALUE_CPU,
    VALUE_ALLOC_OBJECTS,
    VALUE_ALLOC_SPACE,
    VALUE_INUSE_OBJECTS,
    VALUE_INUSE_SPACE,
    RECORDING_VALUES,
};

/* The sums for one stack with one set of labels. Of CPU time, or of heap blocks of one size. */
struct tally {
    uint32_t node;
    uint32_t label_set;
    long double values[RECORDING_VALUES]; /* holds any 64-bit integer exactly, and estimates too */
};

struct recording_stacks {
    struct profile_builder builder;
    VECTOR(struct stack_node {
        uint32_t caller; /* one more than its index, or 0 */
        uint32_t location;
        uint32_t depth;
    }) nodes;
    struct map node_ids;
    VECTOR(struct tally) tallies;
    struct map tally_ids;
    u64_vector program_weights; /* for each mapping, the events of processes that ran it */

    /* What the current chunk's ids have become. */
    const struct chunk *chunk;
    u32_vector mappings;
    u32_vector stacks;
    u32_vector truncations; /* of each of those */
    u32_vector threads;
};

void recording_stacks_enter_chunk(struct recording_stacks *stacks, const struct chunk *chunk);
/* The tally for an event of the current chunk, with any further labels that it should have. */
uint32_t recording_stacks_tally(struct recording_stacks *stacks, uint32_t thread, uint32_t stack,
                                uint32_t labels, struct label_list more);
/* Adds a sample for each tally that is not all zero. The types are those from `first` on. */
struct error *recording_stacks_finish(struct recording_stacks *stacks, enum recording_value first);
void recording_stacks_deinit(struct recording_stacks *stacks);
