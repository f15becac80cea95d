/* The nodes and edges of a call graph. */
#pragma once

#include "report/view.h"

struct graph_node {
    uint32_t place;
    struct weight flat;
    struct weight cum;
    /* Runs of `edges_in` and `edges_out`, the heaviest edge first. */
    uint32_t first_in;
    uint32_t in_count;
    uint32_t first_out;
    uint32_t out_count;
};

struct graph_edge {
    uint32_t from;
    uint32_t to;
    struct weight weight;
    bool is_inline;
    bool is_residual; /* it passes over nodes that are not shown */
    bool is_dropped;
};

typedef VECTOR(struct graph_node) graph_node_vector;
typedef VECTOR(struct graph_edge) graph_edge_vector;
