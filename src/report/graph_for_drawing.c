#include "report/graph_for_drawing.h"

#include <math.h>

#include "report/graph_trim.h"

static double information(int64_t part, double whole)
{
    double share = fabs((double)part) / whole;
    return part ? -share * log2(share) : 0;
}

/* How evenly the cost spreads over a run of edges, and over the node itself, in bits. */
static double spread(const struct graph *graph, const uint32_t *edges, uint32_t count, int64_t own)
{
    if (!count)
        return 1; /* roots and leaves are worth seeing */
    double whole = (double)own;
    for (uint32_t i = 0; i < count; i++)
        whole += (double)GREATER(graph->edges.items[edges[i]].weight.sum, 0);
    if (whole <= 0)
        return 0;
    double bits = information(GREATER(own, 0), whole);
    for (uint32_t i = 0; i < count; i++)
        bits += information(graph->edges.items[edges[i]].weight.sum, whole);
    return bits;
}

static int64_t interest(const struct graph *graph, const struct graph_node *node)
{
    double bits =
        spread(graph, graph->edges_in.items + node->first_in, node->in_count, 0) +
        spread(graph, graph->edges_out.items + node->first_out, node->out_count, node->flat.sum);
    return scale_value(1, trunc(bits * (double)node->cum.sum) + (double)node->flat.sum);
}

/* The boxes of tags take room too, so they count towards -nodecount. */
static size_t count_fitting(const struct graph *graph, const node_tag_vector *tags, size_t budget)
{
    size_t fitting = 0;
    for (size_t boxes = 0; fitting < graph->shown.count && boxes < budget; fitting++) {
        struct node_tag_list own = node_tags_of(tags, graph->shown.items[fitting]);
        size_t with_cost = 0;
        vector_each (tag, &own)
            with_cost += tag->flat.sum != 0;
        boxes += 1 + LESSER(with_cost, MAX_TAG_BOXES);
    }
    return fitting;
}

static bool has_other_path(const struct graph *graph, const struct graph_edge *direct)
{
    CLEANUP(map_deinit) struct map seen = {0};
    AUTO_VECTOR u32_vector frontier = {0};
    vector_push(&frontier, direct->to);
    map_insert(&seen, direct->to)->number = 1;
    while (frontier.count) {
        const struct graph_node *node = &graph->nodes.items[frontier.items[--frontier.count]];
        for (uint32_t i = 0; i < node->in_count; i++) {
            const struct graph_edge *edge = graph_edge_in(graph, node, i);
            if (edge == direct || edge->is_dropped)
                continue;
            if (edge->from == direct->from)
                return true;
            if (!map_insert(&seen, edge->from)->number++)
                vector_push(&frontier, edge->from);
        }
    }
    return false;
}

/* A light edge over hidden nodes only adds clutter where its ends are joined anyway. */
static void drop_redundant_edges(struct graph *graph)
{
    for (size_t shown = graph->shown.count; shown--;) {
        const struct graph_node *node = &graph->nodes.items[graph->shown.items[shown]];
        for (uint32_t i = node->in_count; i-- && graph_edge_in(graph, node, i)->is_residual;)
            graph_edge_in(graph, node, i)->is_dropped =
                has_other_path(graph, graph_edge_in(graph, node, i));
    }
    graph_index_edges(graph);
}

void graph_trim_for_drawing(struct graph *graph, node_tag_vector *tags)
{
    const struct report_settings *settings = &graph->view->settings;
    int64_t node_cutoff = graph_cutoff(graph, settings->node_fraction);
    int64_t edge_cutoff = graph_cutoff(graph, settings->edge_fraction);
    graph_drop_light_nodes(graph, node_cutoff);
    graph_connect(graph);
    graph_sort(graph, interest);

    size_t budget = settings->node_count > 0 ? (size_t)settings->node_count : SIZE_MAX;
    node_tags_gather(graph, budget, node_cutoff, tags);
    size_t fitting = count_fitting(graph, tags, budget);
    if (fitting < graph->shown.count) {
        graph_keep_first(graph, fitting);
        graph_connect(graph);
        graph_sort(graph, interest);
    }
    graph->dropped_edges = graph_drop_light_edges(graph, edge_cutoff);
    drop_redundant_edges(graph);
}
