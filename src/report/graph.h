/* The call graph: what each place costs, and what flows from callers to callees. */
#pragma once

#include "report/call_tree.h"
#include "report/graph_elements.h"

struct graph {
    struct view *view;
    struct places places;
    struct call_tree tree;   /* for -call_tree; otherwise empty */
    graph_node_vector nodes; /* beside the tree's nodes, or else the places */
    u32_vector shown;        /* nodes, in the report's order */
    bool is_trimmed;         /* edges join only nodes that are shown */
    bool needs_only_inlining;
    graph_edge_vector edges;
    u32_vector edges_in;
    u32_vector edges_out;

    size_t dropped_nodes;
    size_t dropped_edges;
    size_t count_before_limit;
};

enum graph_option {
    GRAPH_BY_BINARY = 1 << 0,
    GRAPH_MAY_BE_TREE = 1 << 1,   /* -call_tree applies */
    GRAPH_ONLY_INLINING = 1 << 2, /* edges go only into nodes that are inlined somewhere */
};

#define AUTO_GRAPH CLEANUP(graph_deinit)

/* Sums the nodes and shows every one that has a cost, in no order. There are no edges yet. */
void graph_init(struct graph *graph, struct view *view, unsigned options);
/* Replaces `nodes` with those of a sample, from its root to its leaf. */
void graph_nodes_of_sample(const struct graph *graph, const struct sample *sample,
                           u32_vector *nodes);
/* Makes the edges anew. */
void graph_connect(struct graph *graph);
/* Rebuilds each node's runs of edges, leaving out those that are marked as dropped. */
void graph_index_edges(struct graph *graph);
void graph_deinit(struct graph *graph);

static inline const char *graph_title(struct graph *graph, uint32_t node)
{
    return places_title(&graph->places, graph->nodes.items[node].place);
}

static inline struct graph_edge *graph_edge_in(const struct graph *graph,
                                               const struct graph_node *node, uint32_t index)
{
    return &graph->edges.items[graph->edges_in.items[node->first_in + index]];
}

static inline struct graph_edge *graph_edge_out(const struct graph *graph,
                                                const struct graph_node *node, uint32_t index)
{
    return &graph->edges.items[graph->edges_out.items[node->first_out + index]];
}
