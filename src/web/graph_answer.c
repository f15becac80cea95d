/* The call graph, laid out by Graphviz. The page draws its shapes, and runs none of its markup. */
#include "base/subprocess.h"
#include "report/graph_trim.h"
#include "report/report.h"
#include "web/frames.h"
#include "web/profiles.h"

enum {
    /* It changes the profile, so it shares no view with the others. */
    GRAPH_TRAITS = REPORT_IS_LAID_OUT | REPORT_RANKS,
    MOST_NODES = 500,
};

/* Graphviz hands back only titles, which under -lines say more than a filter can match. */
static void write_identities(struct view *view, struct json_writer *out)
{
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, view, 0);
    graph_sort(&graph, graph_cum_of);
    json_open(out, "identities", '[');
    for (size_t i = 0; i < LESSER(graph.shown.count, (size_t)10 * MOST_NODES); i++) {
        json_open(out, NULL, '[');
        json_add_string(out, NULL, graph_title(&graph, graph.shown.items[i]));
        json_add_string(
            out, NULL,
            frame_identity(&graph.places, graph.nodes.items[graph.shown.items[i]].place));
        json_close(out);
    }
    json_close(out);
}

struct error *answer_graph(struct profiles *profiles, struct question *question)
{
    int64_t nodes = question_number(question, "nodecount", 1, MOST_NODES, 0);
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, GRAPH_TRAITS, &chosen));
    /* Boxes for each thread and request would crowd the functions out. */
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    TRY(profile_filter_tags(&chosen->profile, "^bytes$", true, &unsaid));
    struct view view = chosen->view;
    view.settings.node_count = LESSER(nodes ?: view.settings.node_count ?: MOST_NODES, MOST_NODES);
    view.settings.node_fraction = 0; /* the count alone decides how many are drawn */
    if (view.settings.granularity != BY_FUNCTION)
        write_identities(&view, question->out);
    json_add_flag(question->out, "is_empty", !view.profile->samples.count);
    AUTO_BUFFER struct buffer graph = {0};
    TRY(write_dot(&view, &graph));
    const char *command[] = {"dot", "-Tjson", "-Nfontname=Helvetica", "-Efontname=Helvetica", NULL};
    return error_wrap(
        subprocess_run(command, buffer_text(&graph), json_begin_value(question->out, "graph")),
        "the call graph needs Graphviz (`apt install graphviz`)");
}
