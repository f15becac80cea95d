#include "report/graph_trim.h"
#include "report/writers.h"

static const char *inlining_note(const struct graph *graph, const struct graph_node *node)
{
    uint32_t inlined = 0;
    for (uint32_t i = 0; i < node->in_count; i++)
        inlined += graph_edge_in(graph, node, i)->is_inline;
    if (!inlined)
        return "";
    return inlined == node->in_count ? " (inline)" : " (partial-inline)";
}

struct error *write_top(struct view *view, struct buffer *out)
{
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, view, GRAPH_ONLY_INLINING);
    graph_trim(&graph);
    graph_choose_unit(&graph, false);
    graph_describe(&graph, out);
    buffer_add_string(out, "      flat  flat%   sum%        cum   cum%\n");
    int64_t running_sum = 0;
    vector_each (shown, &graph.shown) {
        const struct graph_node *node = &graph.nodes.items[*shown];
        graph_write_figures(&graph, node, &running_sum, out);
        buffer_printf(out, "  %s%s\n", graph_title(&graph, *shown), inlining_note(&graph, node));
    }
    return NULL;
}
