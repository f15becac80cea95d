#include "report/graph.h"

#include "report/graph_tally.h"

static bool is_worth_showing(const struct graph *graph, const struct graph_node *node)
{
    int64_t own = node->flat.sum ? node->flat.sum : node->cum.sum;
    return own > 0 || (own < 0 && !graph->view->settings.drop_negative);
}

void graph_init(struct graph *graph, struct view *view, unsigned options)
{
    *graph = (struct graph){.view = view, .needs_only_inlining = options & GRAPH_ONLY_INLINING};
    places_init(&graph->places, view, options & GRAPH_BY_BINARY);
    if ((options & GRAPH_MAY_BE_TREE) && view->settings.call_tree) {
        call_tree_init(&graph->tree, view, &graph->places);
        vector_each (node, &graph->tree.nodes)
            vector_push(&graph->nodes,
                        {.place = node->place, .flat = node->flat, .cum = node->cum});
        vector_at(&graph->nodes, 0) = (struct graph_node){0}; /* the root is never shown */
    } else {
        for (uint32_t place = 0; place < graph->places.all.count; place++)
            vector_push(&graph->nodes, {.place = place});
        graph_tally_nodes(view, &graph->places, &graph->nodes);
    }
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (is_worth_showing(graph, &graph->nodes.items[node]))
            vector_push(&graph->shown, node);
}

void graph_nodes_of_sample(const struct graph *graph, const struct sample *sample,
                           u32_vector *nodes)
{
    places_of_sample(&graph->places, sample, nodes);
    if (!graph->tree.nodes.count)
        return;
    uint32_t node = graph->tree.sample_leaves.items[sample - graph->view->profile->samples.items];
    nodes->count = node ? nodes->count : 0;
    for (size_t i = nodes->count; i--; node = graph->tree.nodes.items[node].parent)
        nodes->items[i] = node;
}

/* Each node hangs from its nearest ancestor that is joined. */
static void connect_tree(struct graph *graph, const bool *is_joined)
{
    AUTO_FREE struct graph_edge *into = must_calloc(graph->nodes.count, sizeof *into);
    for (uint32_t index = 1; index < graph->nodes.count; index++) {
        const struct tree_node *node = &graph->tree.nodes.items[index];
        into[index] = (struct graph_edge){
            .from = node->parent, .to = index, .weight = node->cum, .is_inline = node->is_inline};
        if (node->parent && !is_joined[node->parent]) {
            into[index].from = into[node->parent].from;
            into[index].is_inline &= into[node->parent].is_inline;
            into[index].is_residual = true;
        }
        if (is_joined[index] && into[index].from)
            vector_push(&graph->edges, into[index]);
    }
}

static bool *find_inlined_places(const struct places *places)
{
    bool *is_inlined = must_calloc(places->all.count, sizeof *is_inlined);
    for (size_t location = 0; location + 1 < places->starts.count; location++) {
        const uint32_t *bounds = places->starts.items + location;
        for (uint32_t step = bounds[0] + 1; step < bounds[1]; step++)
            is_inlined[places->steps.items[step]] = true;
    }
    return is_inlined;
}

void graph_connect(struct graph *graph)
{
    AUTO_FREE bool *is_joined = must_malloc(graph->nodes.count);
    memset(is_joined, !graph->is_trimmed, graph->nodes.count);
    vector_each (node, &graph->shown)
        is_joined[*node] = true;
    AUTO_FREE bool *is_wanted =
        graph->needs_only_inlining ? find_inlined_places(&graph->places) : NULL;
    graph->edges.count = 0;
    if (graph->tree.nodes.count)
        connect_tree(graph, is_joined);
    else
        graph_tally_edges(graph->view, &graph->places, is_joined, is_wanted, &graph->edges);
    graph_index_edges(graph);
}

static int compare_edges(const void *left, const void *right, void *context)
{
    struct graph *graph = context;
    const struct graph_edge *a = &graph->edges.items[*(const uint32_t *)left];
    const struct graph_edge *b = &graph->edges.items[*(const uint32_t *)right];
    const struct graph_node *nodes = graph->nodes.items;
    int order = COMPARE(llabs(b->weight.sum), llabs(a->weight.sum));
    if (!order && a->from != b->from)
        order = places_compare(&graph->places, nodes[a->from].place, nodes[b->from].place);
    if (!order)
        order = places_compare(&graph->places, nodes[a->to].place, nodes[b->to].place);
    return order ? order : COMPARE(map_key_pair(a->from, a->to), map_key_pair(b->from, b->to));
}

void graph_index_edges(struct graph *graph)
{
    struct graph_node *nodes = graph->nodes.items;
    AUTO_VECTOR u32_vector sorted = {0};
    vector_each (node, &graph->nodes)
        node->in_count = node->out_count = 0;
    vector_each (edge, &graph->edges) {
        if (edge->is_dropped)
            continue;
        vector_push(&sorted, (uint32_t)(edge - graph->edges.items));
        nodes[edge->to].in_count++;
        nodes[edge->from].out_count++;
    }
    vector_sort_with(&sorted, compare_edges, graph);

    graph->edges_in.count = graph->edges_out.count = 0;
    vector_each (node, &graph->nodes) {
        node->first_in = (uint32_t)graph->edges_in.count;
        node->first_out = (uint32_t)graph->edges_out.count;
        vector_extend(&graph->edges_in, node->in_count);
        vector_extend(&graph->edges_out, node->out_count);
        node->in_count = node->out_count = 0;
    }
    vector_each (index, &sorted) {
        struct graph_node *to = &nodes[graph->edges.items[*index].to];
        struct graph_node *from = &nodes[graph->edges.items[*index].from];
        graph->edges_in.items[to->first_in + to->in_count++] = *index;
        graph->edges_out.items[from->first_out + from->out_count++] = *index;
    }
}

void graph_deinit(struct graph *graph)
{
    places_deinit(&graph->places);
    call_tree_deinit(&graph->tree);
    vector_free(&graph->nodes);
    vector_free(&graph->shown);
    vector_free(&graph->edges);
    vector_free(&graph->edges_in);
    vector_free(&graph->edges_out);
}
