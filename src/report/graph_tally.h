/* The two passes over every frame of every sample, which take most of a report's time. */
#pragma once

#include "report/graph_elements.h"
#include "report/places.h"

/* Sums each node's flat and cumulative cost. There is a node for each place. */
void graph_tally_nodes(const struct view *view, const struct places *places,
                       graph_node_vector *nodes);
/* Adds the edges between the nodes that are joined, passing over the others. With `is_wanted`, only
 * those into such nodes, and none is marked residual. */
void graph_tally_edges(const struct view *view, const struct places *places, const bool *is_joined,
                       const bool *is_wanted, graph_edge_vector *edges);
