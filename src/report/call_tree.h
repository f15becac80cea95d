/* The stacks merged into a tree, in which a place appears once for each path that leads to it. */
#pragma once

#include "report/places.h"

struct tree_node {
    uint32_t place;
    uint32_t parent;
    uint32_t first_child; /* 0 for none, as the root is no one's child */
    uint32_t next_sibling;
    struct weight flat;
    struct weight cum;
    bool is_inline;
};

/* Node 0 is the root, which stands for no place. A parent comes before its children. */
struct call_tree {
    VECTOR(struct tree_node) nodes;
    u32_vector sample_leaves; /* the node at which each sample ends */
};

#define AUTO_CALL_TREE CLEANUP(call_tree_deinit)

/* Siblings are linked in order of title. */
void call_tree_init(struct call_tree *tree, const struct view *view, struct places *places);
/* The node after this one in a depth-first walk, or 0. Keeps `depth` up to date. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend, uint32_t *depth);
void call_tree_deinit(struct call_tree *tree);
