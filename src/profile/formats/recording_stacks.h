/* Gathers the stacks of all a recording's chunks into one tree, and from it makes the samples. */
#pragma once

#include "base/map.h"
#include "profile/builder.h"
#include "recording/chunk.h"

enum {
    MAX_GROUP_TYPES = 4
};

/* The sample types that one kind of record adds to, such as `samples` and `cpu`. */
struct type_group {
    size_t type_count;
    struct sample_type types[MAX_GROUP_TYPES];
    size_t first_type; /* where they are among the profile's, once they have been added to it */
    size_t tally_count;
    struct map tally_ids; /* but for each node's first */
    bool is_no_work;      /* its samples do not make a program the main one */
    /* A stream's group has one type. A count of periods may come before it, or this one after. */
    bool counts_samples;
};

/* What a sample or a heap event of the current chunk is charged to, by that chunk's ids. */
struct sample_origin {
    uint32_t thread;
    uint32_t stack;
    uint32_t labels;
    uint32_t tags;
};

/* The sums for one stack with one set of labels: of one stream, or of heap blocks of one size. */
struct tally {
    uint32_t node;
    uint32_t label_set;
    const struct type_group *group;
    /* Beside the group's types. They hold any 64-bit integer exactly, and estimates too. */
    long double values[MAX_GROUP_TYPES];
};

/* `share` is how much of the sample counts, from 0 to 1. */
static inline void tally_add_sample(struct tally *tally, uint64_t weight, long double share,
                                    int64_t period)
{
    long double *values = tally->values;
    if (tally->group->counts_samples)
        values[1] += share;
    else if (tally->group->type_count > 1)
        *values++ += (long double)weight * share;
    *values += (long double)weight * share * (long double)period;
}

struct recording_stacks {
    struct profile_builder builder;
    VECTOR(struct stack_node {
        uint32_t caller; /* one more than its index, or 0 */
        uint32_t location;
    }) nodes;
    /* For each node. Each is one more than an index, or 0. */
    VECTOR(struct node_links {
        uint32_t first_callee;
        uint32_t next_sibling;
        uint32_t first_tally;
    }) node_links;
    struct map unlisted_nodes; /* roots, and callees past their caller's first few */
    VECTOR(struct tally) tallies;
    bool is_for_moments;        /* tally N becomes sample N, and requests are not told apart */
    u64_vector program_weights; /* for each mapping, the events of processes that ran it */

    /* What the current chunk's ids have become. */
    const struct chunk *chunk;
    u32_vector mappings;
    u32_vector stacks;
    u32_vector truncations; /* of each of those */
    u32_vector threads;
    struct map label_sets; /* by a hash of an origin */
};

void recording_stacks_enter_chunk(struct recording_stacks *stacks, const struct chunk *chunk);
/* The tally for an event of the current chunk, with any further labels that it should have. */
uint32_t recording_stacks_tally(struct recording_stacks *stacks, struct type_group *group,
                                struct sample_origin origin, struct label_list more);
/* After the last chunk. */
void recording_stacks_forget_indexes(struct recording_stacks *stacks);
/*
 * Adds a sample for each tally that is not all zero. The profile has every group's types. Unless
 * the tallies are to be used again, their memory goes as the samples' comes.
 */
struct error *recording_stacks_finish(struct recording_stacks *stacks, bool keeps_tallies);
void recording_stacks_deinit(struct recording_stacks *stacks);
