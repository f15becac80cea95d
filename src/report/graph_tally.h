/* The two passes over every frame of every sample, which take most of a report's time. */
#pragma once

#include "report/graph.h"

/* Sums each node's flat and cumulative cost. */
void graph_tally_nodes(struct graph *graph);
/* Adds the edges between the nodes that are joined, passing over the others. */
void graph_tally_edges(struct graph *graph, const bool *is_joined);
