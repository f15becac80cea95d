/* Gathers the stacks of all a recording's chunks into one tree, and from it makes the samples. */
#pragma once

#include "base/map.h"
#include "profile/builder.h"
#include "recording/chunk.h"

enum recording_value {
    VALUE_SAMPLES,
    VALUE_CPU,
    RECORDING_VALUES,
};

/* The sums for one stack on one thread. */
struct tally {
    uint32_t node;
    uint32_t label_set;
    int64_t values[RECORDING_VALUES];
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
    u32_vector threads;
};

void recording_stacks_enter_chunk(struct recording_stacks *stacks, const struct chunk *chunk);
/* The index of the tally for an event of the current chunk. */
uint32_t recording_stacks_tally(struct recording_stacks *stacks, uint32_t thread, uint32_t stack);
/* Adds a sample for each tally that is not all zero, with the values that `columns` lists. */
struct error *recording_stacks_finish(struct recording_stacks *stacks,
                                      const enum recording_value *columns);
void recording_stacks_deinit(struct recording_stacks *stacks);
