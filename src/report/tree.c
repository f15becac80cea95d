/* -tree and -peek: each node between its callers and its callees. */
#include "base/regex.h"
#include "report/graph_trim.h"
#include "report/writers.h"

static const char rule[] =
    "----------------------------------------------------------+-------------\n";

static void write_edge(struct graph *graph, const struct graph_edge *edge, uint32_t other,
                       int64_t cum, struct buffer *out)
{
    buffer_printf(out, "%50s %s |   %s%s\n", view_figure(graph->view, edge->weight.sum).text,
                  format_percent(edge->weight.sum, cum).text, graph_title(graph, other),
                  edge->is_inline ? " (inline)" : "");
}

struct error *write_tree(struct view *view, struct buffer *out)
{
    AUTO_REGEX struct regex *subject = NULL;
    TRY(regex_create(view->settings.subject, &subject));
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, view, 0);
    graph_trim(&graph);
    graph_choose_unit(&graph, false);
    graph_describe(&graph, out);
    buffer_printf(
        out, "%s      flat  flat%%   sum%%        cum   cum%%   calls calls%% + context \t \t \n",
        rule);
    int64_t running_sum = 0;
    bool matched = false;
    vector_each (shown, &graph.shown) {
        if (subject && !regex_matches(subject, text_of(graph_title(&graph, *shown))))
            continue;
        matched = true;
        const struct graph_node *node = &graph.nodes.items[*shown];
        int64_t cum = weight_value(node->cum);
        buffer_add_string(out, rule);
        for (uint32_t i = 0; i < node->in_count; i++)
            write_edge(&graph, graph_edge_in(&graph, node, i), graph_edge_in(&graph, node, i)->from,
                       cum, out);
        graph_write_figures(&graph, node, &running_sum, out);
        buffer_printf(out, "                | %s\n", graph_title(&graph, *shown));
        for (uint32_t i = 0; i < node->out_count; i++)
            write_edge(&graph, graph_edge_out(&graph, node, i), graph_edge_out(&graph, node, i)->to,
                       cum, out);
    }
    if (graph.shown.count)
        buffer_add_string(out, rule);
    TRY(regex_check(subject));
    return subject && !matched ? view_no_match(view) : NULL;
}
