/*
 * A flame graph without its tree, which for millions of stacks would take gigabytes. The stacks
 * that pass through a box are a run of one array, and splitting that run by each stack's next frame
 * gives the box's children. Only boxes that are wide enough to see are ever split.
 */
#pragma once

#include "report/places.h"

#define NO_PLACE UINT32_MAX

enum flame_direction {
    FROM_ROOTS,
    FROM_LEAVES, /* a box's children are its callers */
};

/* The samples that have the same places, and how far one of them has been walked. */
struct flame_stack {
    struct weight weight;
    uint32_t sample;
    uint32_t frame;
    uint32_t inlined;
    uint32_t place; /* that it was last moved past */
};

/* A box: its stacks, and their sums. It is as wide as its `size`, the sum of their magnitudes. */
struct flame_group {
    uint32_t place;
    uint32_t first;
    uint32_t count;
    uint64_t size;
    struct weight cum;
};

typedef VECTOR(struct flame_group) flame_group_vector;

struct flame_stacks {
    const struct view *view;
    struct places places;
    VECTOR(struct flame_stack) all;
    bool is_difference;
    enum flame_direction direction;
    uint32_t *group_numbers; /* for each place, while a run is being split */
};

void flame_stacks_init(struct flame_stacks *stacks, const struct view *view);
/* Starts a walk, and gives the box that holds everything. */
struct flame_group flame_stacks_root(struct flame_stacks *stacks, enum flame_direction direction);
/* Appends a box's children in order of title. Each box may be split once in a walk. */
void flame_stacks_split(struct flame_stacks *stacks, struct flame_group box,
                        flame_group_vector *children);
/* Moves the stack past its next place, and returns that, or NO_PLACE. */
uint32_t flame_stack_advance(const struct flame_stacks *stacks, struct flame_stack *stack);
void flame_stacks_deinit(struct flame_stacks *stacks);
