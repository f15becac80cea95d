/* Chooses what a report shows of a graph, and says what it left out. */
#pragma once

#include "report/graph.h"

/* Sorts, applies -nodefraction, -nodecount and -edgefraction, and makes the edges. */
void graph_trim(struct graph *graph);
/* The steps of that, for a report that chooses its nodes in another way. */
int64_t graph_cutoff(const struct graph *graph, double fraction);
void graph_drop_light_nodes(struct graph *graph, int64_t cutoff);
size_t graph_drop_light_edges(struct graph *graph, int64_t cutoff);
void graph_keep_first(struct graph *graph, size_t count);
/* Sorts the nodes that are shown by the magnitude of their scores. */
void graph_sort(struct graph *graph,
                int64_t (*score)(const struct graph *, const struct graph_node *));
/* Two such scores. */
int64_t graph_flat_of(const struct graph *graph, const struct graph_node *node);
int64_t graph_cum_of(const struct graph *graph, const struct graph_node *node);

/* Unless the user named a unit, picks one in which the smallest node still shows. */
void graph_choose_unit(const struct graph *graph, bool whole_numbers);
/* The report's heading. */
void graph_describe(const struct graph *graph, struct buffer *out);
/* The five columns of a node's row: flat, flat%, sum%, cum and cum%. */
void graph_write_figures(const struct graph *graph, const struct graph_node *node,
                         int64_t *running_sum, struct buffer *out);
