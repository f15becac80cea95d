/* The rows of Top, and the tags that samples can be filtered by. */
#include "report/graph_trim.h"
#include "report/report.h"
#include "report/tag_rows.h"
#include "web/frames.h"
#include "web/profiles.h"

enum {
    USUAL_ROWS = 200,
    MOST_ROWS = 100000,
    VALUES_OF_A_TAG = 30,
};

/* Equal scores are sorted by name. */
static int64_t nothing_of(const struct graph *graph, const struct graph_node *node)
{
    (void)graph, (void)node;
    return 0;
}

struct error *answer_top(struct profiles *profiles, struct question *question)
{
    int order =
        question_choice(question, "sort", (const char *const[]){"flat", "cum", "name", NULL});
    bool is_reversed = question_flag(question, "reverse", false);
    size_t limit = (size_t)question_number(question, "rows", 1, MOST_ROWS, USUAL_ROWS);
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, REPORT_RANKS, &chosen));
    AUTO_GRAPH struct graph graph;
    graph_init(&graph, &chosen->view, 0);
    AUTO_FREE bool *matches = NULL;
    TRY(search_frames(question, &graph.places, &matches));
    graph_sort(&graph, order == 0 ? graph_flat_of : order == 1 ? graph_cum_of : nothing_of);

    struct json_writer *out = question->out;
    size_t count = 0;
    json_open(out, "rows", '[');
    for (size_t i = 0; i < graph.shown.count; i++) {
        uint32_t index = graph.shown.items[is_reversed ? graph.shown.count - 1 - i : i];
        const struct graph_node *node = &graph.nodes.items[index];
        if ((matches && !matches[node->place]) || ++count > limit)
            continue;
        json_open(out, NULL, '{');
        json_add_string(out, "name", graph_title(&graph, index));
        json_add_string(out, "function", frame_identity(&graph.places, node->place));
        json_add_cost(out, "flat", &chosen->view, weight_value(node->flat));
        json_add_cost(out, "cum", &chosen->view, weight_value(node->cum));
        json_close(out);
    }
    json_close(out);
    json_add_unsigned(out, "count", count);
    return NULL;
}

struct error *answer_tags(struct profiles *profiles, struct question *question)
{
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, 0, &chosen));
    AUTO_VECTOR tag_row_vector rows = {0};
    tag_rows_sum(&chosen->view, &rows);
    struct json_writer *out = question->out;
    json_open(out, "tags", '[');
    size_t rank = 0;
    vector_each (row, &rows) {
        rank = row > rows.items && row[-1].key == row->key ? rank + 1 : 0;
        if (rank >= VALUES_OF_A_TAG || !row->weight ||
            text_is(profile_text(&chosen->profile, row->key), DIFF_BASE_KEY))
            continue;
        json_open(out, NULL, '{');
        json_add_text(out, "key", profile_text(&chosen->profile, row->key));
        json_add_text(out, "value", profile_text(&chosen->profile, row->value));
        json_add_flag(out, "is_number", row->is_number);
        json_add_cost(out, "cost", &chosen->view, row->weight);
        json_close(out);
    }
    json_close(out);
    return NULL;
}
