#include "report/graph_trim.h"

struct ranking {
    struct graph *graph;
    const int64_t *scores;
};

static int compare_nodes(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    if (ranking->scores[a] != ranking->scores[b])
        return COMPARE(ranking->scores[b], ranking->scores[a]);
    struct graph *graph = ranking->graph;
    const struct graph_node *first = &graph->nodes.items[a];
    const struct graph_node *second = &graph->nodes.items[b];
    /* Few functions have waits of their own, so their callers are what the reader is after. */
    int order =
        graph->view->shows_waits ? COMPARE(llabs(second->cum.sum), llabs(first->cum.sum)) : 0;
    if (!order)
        order = strcmp(graph_title(graph, a), graph_title(graph, b));
    if (!order)
        order = COMPARE(llabs(second->flat.sum), llabs(first->flat.sum));
    if (!order)
        order = COMPARE(llabs(second->cum.sum), llabs(first->cum.sum));
    if (!order)
        order = places_compare(&graph->places, first->place, second->place);
    return order ? order : COMPARE(a, b);
}

void graph_sort(struct graph *graph,
                int64_t (*score)(const struct graph *, const struct graph_node *))
{
    AUTO_FREE int64_t *scores = must_calloc(graph->nodes.count, sizeof *scores);
    vector_each (node, &graph->shown)
        scores[*node] = llabs(score(graph, &graph->nodes.items[*node]));
    vector_sort_with(&graph->shown, compare_nodes,
                     (&(struct ranking){.graph = graph, .scores = scores}));
}

int64_t graph_flat_of(const struct graph *graph, const struct graph_node *node)
{
    (void)graph;
    return node->flat.sum;
}

int64_t graph_cum_of(const struct graph *graph, const struct graph_node *node)
{
    (void)graph;
    return node->cum.sum;
}

static int64_t cost_to_sort_by(const struct graph *graph, const struct graph_node *node)
{
    return graph->view->settings.sort == SORT_CUM ? node->cum.sum : node->flat.sum;
}

void graph_keep_first(struct graph *graph, size_t count)
{
    graph->is_trimmed |= count < graph->shown.count;
    graph->shown.count = LESSER(count, graph->shown.count);
}

int64_t graph_cutoff(const struct graph *graph, double fraction)
{
    int64_t total = 0;
    vector_each (node, &graph->shown)
        total += graph->nodes.items[*node].flat.sum;
    return llabs(scale_value(total, fraction));
}

void graph_drop_light_nodes(struct graph *graph, int64_t cutoff)
{
    size_t kept = 0;
    vector_each (node, &graph->shown)
        if (llabs(graph->nodes.items[*node].cum.sum) >= cutoff)
            graph->shown.items[kept++] = *node;
    graph->dropped_nodes = graph->shown.count - kept;
    graph->is_trimmed = graph->dropped_nodes > 0;
    graph->shown.count = graph->count_before_limit = kept;
}

size_t graph_drop_light_edges(struct graph *graph, int64_t cutoff)
{
    size_t dropped = 0;
    vector_each (shown, &graph->shown) {
        const struct graph_node *node = &graph->nodes.items[*shown];
        for (uint32_t i = 0; i < node->in_count; i++) {
            struct graph_edge *edge = graph_edge_in(graph, node, i);
            edge->is_dropped = llabs(edge->weight.sum) < cutoff;
            dropped += edge->is_dropped;
        }
    }
    if (dropped)
        graph_index_edges(graph);
    return dropped;
}

void graph_trim(struct graph *graph)
{
    const struct report_settings *settings = &graph->view->settings;
    int64_t edge_cutoff = graph_cutoff(graph, settings->edge_fraction);
    graph_drop_light_nodes(graph, graph_cutoff(graph, settings->node_fraction));
    graph_sort(graph, cost_to_sort_by);
    if (settings->node_count > 0)
        graph_keep_first(graph, (size_t)settings->node_count);
    graph_connect(graph);
    graph_drop_light_edges(graph, edge_cutoff);
}

void graph_choose_unit(const struct graph *graph, bool whole_numbers)
{
    struct view *view = graph->view;
    if (strcmp(view->output_unit, "minimum") != 0 || !graph->shown.count)
        return;
    int64_t smallest = 0;
    vector_each (shown, &graph->shown) {
        const struct graph_node *node = &graph->nodes.items[*shown];
        int64_t flat = weight_value(node->flat);
        int64_t value = llabs(flat ? flat : weight_value(node->cum));
        if (value && (!smallest || value < smallest))
            smallest = value;
    }
    int64_t largest = view_divided(view, view->total);
    smallest = smallest ? view_divided(view, smallest) : largest;
    const char *from = view_sample_unit(view);
    const char *unit = unit_scale(smallest, from, "minimum").unit;
    /* Two decimals are printed, so the smallest may go down to 0.01 of a larger unit. */
    int64_t hundredfold = scale_value(smallest, 100);
    if (!whole_numbers && hundredfold < largest &&
        unit != unit_scale(largest, from, "minimum").unit)
        unit = unit_scale(hundredfold, from, "minimum").unit;
    view->output_unit = *unit || strcmp(from, MILLIONTHS) == 0 ? unit : from;
}

static void describe_dropped(const struct view *view, struct buffer *out, size_t count,
                             const char *what, const char *measure, double fraction)
{
    if (count)
        buffer_printf(out, "Dropped %zu %s%s (%s <= %s)\n", count, what, count > 1 ? "s" : "",
                      measure, view_figure(view, llabs(scale_value(view->total, fraction))).text);
}

void graph_describe(const struct graph *graph, struct buffer *out)
{
    const struct view *view = graph->view;
    if (!view->settings.compact_labels)
        view_describe_profile(view, out);
    view_describe_filters(view, out);
    int64_t shown = 0;
    vector_each (node, &graph->shown)
        shown += weight_value(graph->nodes.items[*node].flat);
    struct figure percent = view_percent(view, shown);
    buffer_printf(out, "Showing nodes accounting for %s, %s of %s total\n",
                  view_figure(view, shown).text, percent.text + strspn(percent.text, " "),
                  view_figure(view, view->total).text);
    if (!view->total)
        return;
    describe_dropped(view, out, graph->dropped_nodes, "node", "cum", view->settings.node_fraction);
    describe_dropped(view, out, graph->dropped_edges, "edge", "freq", view->settings.edge_fraction);
    if (graph->shown.count && graph->shown.count < graph->count_before_limit)
        buffer_printf(out, "Showing top %zu nodes out of %zu\n", graph->shown.count,
                      graph->count_before_limit);
}

void graph_write_figures(const struct graph *graph, const struct graph_node *node,
                         int64_t *running_sum, struct buffer *out)
{
    const struct view *view = graph->view;
    int64_t flat = weight_value(node->flat);
    int64_t cum = weight_value(node->cum);
    *running_sum += flat;
    buffer_printf(out, "%10s %s %s %10s %s", view_figure(view, flat).text,
                  view_percent(view, flat).text, view_percent(view, *running_sum).text,
                  view_figure(view, cum).text, view_percent(view, cum).text);
}
