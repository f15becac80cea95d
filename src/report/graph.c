#include "report/graph.h"

#include "base/map.h"

#define NO_NODE UINT32_MAX

static void sum_nodes(struct graph *graph)
{
    const struct profile *profile = graph->view->profile;
    const uint32_t *starts = graph->places.starts.items;
    const uint32_t *steps = graph->places.steps.items;
    struct graph_node *nodes = graph->nodes.items;
    /* A recursive function counts once in each sample. */
    AUTO_FREE uint32_t *last_sample = must_calloc(graph->nodes.count, sizeof *last_sample);
    uint32_t stamp = 0;
    vector_each (sample, &profile->samples) {
        struct weight weight = view_weight(graph->view, sample);
        if ((!weight.sum && !weight.divisor) || !sample->depth)
            continue;
        const uint32_t *frames = sample_frames(profile, sample);
        stamp++;
        for (uint32_t i = 0; i < sample->depth; i++) {
            for (uint32_t step = starts[frames[i]]; step < starts[frames[i] + 1]; step++) {
                uint32_t node = steps[step];
                if (last_sample[node] != stamp)
                    weight_add(&nodes[node].cum, weight);
                last_sample[node] = stamp;
            }
        }
        weight_add(&nodes[steps[starts[frames[0] + 1] - 1]].flat, weight);
    }
}

static bool is_worth_showing(const struct graph *graph, const struct graph_node *node)
{
    int64_t own = node->flat.sum ? node->flat.sum : node->cum.sum;
    return own > 0 || (own < 0 && !graph->view->settings.drop_negative);
}

void graph_init(struct graph *graph, struct view *view, unsigned options)
{
    *graph = (struct graph){.view = view};
    places_init(&graph->places, view, options & GRAPH_BY_BINARY);
    if ((options & GRAPH_MAY_BE_TREE) && view->settings.call_tree) {
        call_tree_init(&graph->tree, view, &graph->places);
        vector_each (node, &graph->tree.nodes)
            vector_push(&graph->nodes, {node->place, node->flat, node->cum});
        vector_at(&graph->nodes, 0) = (struct graph_node){0}; /* the root is never shown */
    } else {
        for (uint32_t place = 0; place < graph->places.all.count; place++)
            vector_push(&graph->nodes, {.place = place});
        sum_nodes(graph);
    }
    for (uint32_t node = 0; node < graph->nodes.count; node++)
        if (is_worth_showing(graph, &graph->nodes.items[node]))
            vector_push(&graph->shown, node);
}

void graph_nodes_of_sample(const struct graph *graph, const struct sample *sample, u32_vector *nodes)
{
    places_of_sample(&graph->places, sample, nodes);
    if (!graph->tree.nodes.count)
        return;
    uint32_t node = graph->tree.sample_leaves.items[sample - graph->view->profile->samples.items];
    nodes->count = node ? nodes->count : 0;
    for (size_t i = nodes->count; i--; node = graph->tree.nodes.items[node].parent)
        nodes->items[i] = node;
}

struct connector {
    struct graph *graph;
    struct map edge_ids;
    u32_vector last_sample; /* for each edge */
    /* For each step, its node, and the edge that last led to it: most have few callers. */
    struct step_memory {
        uint32_t node;
        uint32_t caller;
        uint32_t edge;
    } * steps;
};

static uint32_t find_edge(struct connector *connector, uint32_t from, uint32_t to)
{
    struct map_entry *entry = map_insert(&connector->edge_ids, map_key_pair(from, to));
    if (!entry->number) {
        vector_push(&connector->graph->edges, {.from = from, .to = to, .is_inline = true});
        vector_push(&connector->last_sample, 0);
        entry->number = connector->graph->edges.count;
    }
    return (uint32_t)entry->number - 1;
}

static void connect_sample(struct connector *connector, const struct sample *sample,
                           struct weight weight, uint32_t stamp)
{
    struct graph *graph = connector->graph;
    const uint32_t *starts = graph->places.starts.items;
    const uint32_t *frames = sample_frames(graph->view->profile, sample);
    uint32_t caller = NO_NODE;
    bool skipped = false;
    for (uint32_t i = sample->depth; i--;) {
        uint32_t first = starts[frames[i]];
        for (uint32_t step = first; step < starts[frames[i] + 1]; step++) {
            struct step_memory *memory = &connector->steps[step];
            if (memory->node == NO_NODE) {
                skipped = true;
                continue;
            }
            if (caller != NO_NODE && caller != memory->node) {
                if (memory->caller != caller)
                    *memory = (struct step_memory){memory->node, caller,
                                                   find_edge(connector, caller, memory->node)};
                if (vector_at(&connector->last_sample, memory->edge) != stamp) {
                    connector->last_sample.items[memory->edge] = stamp;
                    struct graph_edge *edge = &graph->edges.items[memory->edge];
                    weight_add(&edge->weight, weight);
                    edge->is_residual |= skipped;
                    edge->is_inline &= step != first;
                }
            }
            caller = memory->node;
            skipped = false;
        }
    }
}

static void connect_samples(struct graph *graph, const bool *is_joined)
{
    AUTO_FREE struct step_memory *steps = must_calloc(graph->places.steps.count, sizeof *steps);
    for (size_t i = 0; i < graph->places.steps.count; i++) {
        uint32_t node = graph->places.steps.items[i];
        steps[i] = (struct step_memory){is_joined[node] ? node : NO_NODE, NO_NODE, 0};
    }
    struct connector connector = {.graph = graph, .steps = steps};
    uint32_t stamp = 0;
    vector_each (sample, &graph->view->profile->samples) {
        struct weight weight = view_weight(graph->view, sample);
        if (weight.sum || weight.divisor)
            connect_sample(&connector, sample, weight, ++stamp);
    }
    map_deinit(&connector.edge_ids);
    vector_free(&connector.last_sample);
}

/* Each node hangs from its nearest ancestor that is joined. */
static void connect_tree(struct graph *graph, const bool *is_joined)
{
    AUTO_FREE struct graph_edge *into = must_calloc(graph->nodes.count, sizeof *into);
    for (uint32_t index = 1; index < graph->nodes.count; index++) {
        const struct tree_node *node = &graph->tree.nodes.items[index];
        into[index] = (struct graph_edge){node->parent, index, node->cum, node->is_inline};
        if (node->parent && !is_joined[node->parent]) {
            into[index].from = into[node->parent].from;
            into[index].is_inline &= into[node->parent].is_inline;
            into[index].is_residual = true;
        }
        if (is_joined[index] && into[index].from)
            vector_push(&graph->edges, into[index]);
    }
}

void graph_connect(struct graph *graph)
{
    AUTO_FREE bool *is_joined = must_malloc(graph->nodes.count);
    memset(is_joined, !graph->is_trimmed, graph->nodes.count);
    vector_each (node, &graph->shown)
        is_joined[*node] = true;
    graph->edges.count = 0;
    (graph->tree.nodes.count ? connect_tree : connect_samples)(graph, is_joined);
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
    return order ? order : COMPARE(a, b);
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
