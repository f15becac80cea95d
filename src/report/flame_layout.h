/* Where each box of a flame graph goes. A box is as wide as the magnitudes of the costs in it. */
#pragma once

#include "report/call_tree.h"

struct flame_layout {
    struct view *view;
    struct places places;
    struct call_tree tree;
    uint64_t *sizes; /* for each node */
    bool is_difference;
};

struct flame_box {
    uint32_t node;
    uint32_t depth;
    double start; /* from 0 to 1 */
    double width;
};

typedef VECTOR(struct flame_box) flame_box_vector;

void flame_layout_init(struct flame_layout *layout, struct view *view);
/* Appends the boxes, parents first. Returns how many branches were too narrow. */
size_t flame_layout_boxes(const struct flame_layout *layout, double narrowest,
                          flame_box_vector *boxes);
NEVER_NULL const char *flame_title(struct flame_layout *layout, uint32_t node);
/* How much of a box is gain, as up to 1, or loss, as down to -1. */
double flame_net_change(const struct flame_layout *layout, uint32_t node);
void flame_layout_deinit(struct flame_layout *layout);
