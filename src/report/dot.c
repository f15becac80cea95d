/* The call graph in Graphviz's language. Every string from the profile goes through add_quoted. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "report/graph_for_drawing.h"
#include "report/graph_trim.h"
#include "report/writers.h"

/* Graphviz fails on a string of 16 KiB, and on a box that is too wide. */
enum {
    MAX_QUOTED_WIDTH = 1000,
    SMALLEST_FONT = 8,
    FONT_RANGE = 16
};

struct drawing {
    struct graph graph;
    node_tag_vector tags;
    struct buffer *out;
    uint32_t *numbers; /* for each node, from 1; 0 if it is not drawn */
    size_t box_count;
};

/* The inside of a quoted string. `line_end` is how Graphviz is to end a line: "\\n" or "\\l". */
static void add_quoted(struct buffer *out, struct text text, const char *line_end)
{
    struct text shown = text_head(text, MAX_QUOTED_WIDTH);
    for (const char *at = shown.start; at < text_end(shown); at++) {
        if (*at == '\n')
            buffer_add_string(out, line_end);
        else if (*at == '&')
            buffer_add_string(out, "&amp;");
        else
            buffer_printf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    }
    buffer_add_string(out, shown.length < text.length ? "…" : "");
}

static void add_attribute(struct buffer *out, const char *name, struct text value)
{
    buffer_printf(out, " %s=\"", name);
    add_quoted(out, value, "\\n");
    buffer_add_char(out, '"');
}

/* Red for cost and green for savings, fading to grey for a small share of the total. */
static struct figure colour(const struct view *view, int64_t value, bool is_fill)
{
    double share = view->total ? fmin(fabs((double)value / (double)view->total), 1) : 0;
    double saturation = (is_fill ? 0.1 : 1) * fmin(share * 5, 1);
    double brightness = (is_fill ? 0.93 : 0.7) * 255;
    int full = (int)brightness;
    int reduced = (int)(brightness * (1 - saturation * pow(share, 0.3)));
    struct figure text;
    snprintf(text.text, sizeof text.text, "#%02x%02x%02x", value < 0 ? reduced : full,
             value < 0 ? full : reduced, (int)(brightness * (1 - saturation)));
    return text;
}

/* Without a Go package's folders, and with a line for each part, so that boxes stay narrow. */
static void add_short_name(struct buffer *label, const char *name)
{
    const char *start = name;
    for (const char *at = name; *at && (isalnum((unsigned char)*at) || strchr("_-./", *at)); at++)
        if (*at == '/' && !(at[1] == 'v' && isdigit((unsigned char)at[2])))
            start = at + 1;
    for (const char *at = start; *at; at++) {
        bool is_ellipsis = starts_with(at, "...");
        bool is_scope = starts_with(at, "::");
        bool splits = is_scope || (*at == '.' && !strstr(at, "+0x"));
        if (is_ellipsis)
            buffer_add_string(label, "…");
        else
            buffer_add(label, splits ? "\n" : at, 1);
        at += is_ellipsis ? 2 : is_scope;
    }
}

static void add_share(struct buffer *label, const struct view *view, int64_t value)
{
    struct figure percent = view_percent(view, value);
    buffer_printf(label, "%s (%s)", view_figure(view, value).text,
                  percent.text + strspn(percent.text, " "));
}

static void describe_node(struct graph *graph, uint32_t index, struct buffer *label)
{
    const struct view *view = graph->view;
    const struct graph_node *node = &graph->nodes.items[index];
    const struct code_place *place = &graph->places.all.items[node->place];
    if (place->name && place->address)
        buffer_printf(label, "%016" PRIx64 "\n", place->address);
    if (place->name)
        add_short_name(label, profile_string(view->profile, place->name));
    else if (!place->file)
        buffer_add_string(label, graph_title(graph, index));
    if (place->file)
        buffer_printf(label, "%s%s", label->count ? "\n" : "",
                      path_base(profile_string(view->profile, place->file)));
    if (place->file && place->line)
        buffer_printf(label, ":%" PRId64, place->line);
    label->count = text_head(buffer_text(label), MAX_QUOTED_WIDTH / 2).length;
    int64_t flat = weight_value(node->flat);
    int64_t cum = weight_value(node->cum);
    buffer_add_string(label, flat ? "\n" : "\n0");
    if (flat)
        add_share(label, view, flat);
    if (cum != flat) {
        buffer_add_string(label, flat ? "\nof " : " of ");
        add_share(label, view, cum);
    }
}

static void write_node(struct drawing *drawing, uint32_t index, int64_t largest_flat)
{
    struct graph *graph = &drawing->graph;
    const struct graph_node *node = &graph->nodes.items[index];
    int64_t cum = weight_value(node->cum);
    double prominence =
        largest_flat ? sqrt((double)llabs(weight_value(node->flat)) / (double)largest_flat) : 0;
    AUTO_BUFFER struct buffer label = {0};
    describe_node(graph, index, &label);
    AUTO_FREE char *tooltip =
        format_string("%s (%s)", graph_title(graph, index), view_figure(graph->view, cum).text);
    buffer_printf(drawing->out, "N%u [label=\"", drawing->numbers[index]);
    add_quoted(drawing->out, buffer_text(&label), "\\n");
    buffer_printf(drawing->out, "\" id=\"node%u\" fontsize=%d shape=box", drawing->numbers[index],
                  SMALLEST_FONT + (int)ceil(FONT_RANGE * prominence));
    add_attribute(drawing->out, "tooltip", text_of(tooltip));
    buffer_printf(drawing->out, " color=\"%s\" fillcolor=\"%s\"]\n",
                  colour(graph->view, cum, false).text, colour(graph->view, cum, true).text);
}

/* Returns the box's name. */
static struct figure write_box(struct drawing *drawing, const char *parent, const char *label,
                               int64_t value)
{
    struct figure name;
    snprintf(name.text, sizeof name.text, "T%zu", ++drawing->box_count);
    buffer_printf(drawing->out, "%s [fontsize=%d shape=box3d", name.text, SMALLEST_FONT);
    add_attribute(drawing->out, "label", text_of(label));
    buffer_printf(drawing->out, "]\n%s -> %s [weight=100", parent, name.text);
    AUTO_FREE char *figure = format_string(" %s", view_figure(drawing->graph.view, value).text);
    add_attribute(drawing->out, "label", text_of(figure));
    buffer_add_string(drawing->out, "]\n");
    return name;
}

/* A node with no callee in the drawing accounts for all that is below it. */
static struct weight shown_weight(const struct drawing *drawing, const struct node_tag *tag)
{
    return drawing->graph.nodes.items[tag->node].out_count ? tag->flat : tag->cum;
}

/* Neighbouring sizes share a box when there are many. */
static void write_sizes(struct drawing *drawing, struct node_tag_list tags, string_id text,
                        const char *parent)
{
    AUTO_VECTOR node_tag_vector sizes = {0};
    vector_each (tag, &tags)
        if (tag->is_size && tag->text == text && shown_weight(drawing, tag).sum)
            vector_push(&sizes, *tag);
    size_t per_box = (sizes.count + MAX_TAG_BOXES - 1) / MAX_TAG_BOXES;
    for (size_t first = 0; first < sizes.count; first += per_box) {
        size_t last = LESSER(first + per_box, sizes.count) - 1;
        struct weight weight = {0};
        for (size_t i = first; i <= last; i++)
            weight_add(&weight, shown_weight(drawing, &sizes.items[i]));
        AUTO_FREE char *label = format_string(
            "%s%s%s", format_value(sizes.items[first].size, "bytes", "auto").text,
            last > first ? ".." : "",
            last > first ? format_value(sizes.items[last].size, "bytes", "auto").text : "");
        write_box(drawing, parent, label, weight_value(weight));
    }
}

static int compare_by_weight(const void *left, const void *right, void *drawing)
{
    int order =
        COMPARE(llabs(shown_weight(drawing, right).sum), llabs(shown_weight(drawing, left).sum));
    return order ? order
                 : COMPARE(((const struct node_tag *)left)->text,
                           ((const struct node_tag *)right)->text);
}

static void write_tag_boxes(struct drawing *drawing, uint32_t node)
{
    struct node_tag_list tags = node_tags_of(&drawing->tags, node);
    AUTO_FREE char *parent = format_string("N%u", drawing->numbers[node]);
    AUTO_VECTOR node_tag_vector texts = {0};
    vector_each (tag, &tags)
        if (!tag->is_size && shown_weight(drawing, tag).sum)
            vector_push(&texts, *tag);
    vector_sort_with(&texts, compare_by_weight, drawing);
    texts.count = LESSER(texts.count, MAX_TAG_BOXES);
    vector_each (tag, &texts) {
        struct figure box =
            write_box(drawing, parent, profile_string(drawing->graph.view->profile, tag->text),
                      weight_value(shown_weight(drawing, tag)));
        write_sizes(drawing, tags, tag->text, box.text);
    }
    write_sizes(drawing, tags, 0, parent);
}

static void write_edge(struct drawing *drawing, const struct graph_edge *edge, bool passes_boxes)
{
    struct graph *graph = &drawing->graph;
    const struct view *view = graph->view;
    int64_t value = weight_value(edge->weight);
    double share = view->total ? fmin(fabs((double)value / (double)view->total), 1) : 0;
    AUTO_FREE char *label =
        format_string(" %s%s", view_figure(view, value).text, edge->is_inline ? "\n (inline)" : "");
    AUTO_FREE char *tooltip = format_string(
        "%s %s %s (%s)", graph_title(graph, edge->from), edge->is_residual ? "..." : "->",
        graph_title(graph, edge->to), view_figure(view, value).text);
    buffer_printf(drawing->out, "N%u -> N%u [label=\"", drawing->numbers[edge->from],
                  drawing->numbers[edge->to]);
    add_quoted(drawing->out, text_of(label), "\\n");
    buffer_printf(drawing->out, "\" weight=%d penwidth=%d color=\"%s\"", 1 + (int)(share * 100),
                  1 + (int)(share * 5), colour(view, value, false).text);
    add_attribute(drawing->out, "tooltip", text_of(tooltip));
    add_attribute(drawing->out, "labeltooltip", text_of(tooltip));
    buffer_printf(drawing->out, "%s%s]\n", edge->is_residual ? " style=\"dotted\"" : "",
                  passes_boxes ? " minlen=2" : "");
}

static void write_legend(struct drawing *drawing)
{
    const struct profile *profile = drawing->graph.view->profile;
    AUTO_BUFFER struct buffer legend = {0};
    graph_describe(&drawing->graph, &legend);
    string_id program = profile->mappings.count ? profile->mappings.items->file : 0;
    buffer_add_string(drawing->out, "digraph \"");
    add_quoted(drawing->out,
               text_of(program ? path_base(profile_string(profile, program)) : "unnamed"), "");
    buffer_add_string(drawing->out, "\" {\nnode [style=filled fillcolor=\"#f8f8f8\"]\n"
                                    "subgraph cluster_L { legend [shape=box fontsize=16 label=\"");
    add_quoted(drawing->out, buffer_text(&legend), "\\l");
    buffer_add_string(drawing->out, "\"] }\n");
}

struct error *write_dot(struct view *view, struct buffer *out)
{
    struct drawing drawing = {.out = out};
    struct graph *graph = &drawing.graph;
    view->settings.compact_labels = false;
    graph_init(graph, view, GRAPH_MAY_BE_TREE);
    graph_trim_for_drawing(graph, &drawing.tags);
    graph_choose_unit(graph, false);
    write_legend(&drawing);

    AUTO_FREE uint32_t *numbers = must_calloc(graph->nodes.count, sizeof *numbers);
    drawing.numbers = numbers;
    int64_t largest_flat = 0;
    vector_each (node, &graph->shown) {
        numbers[*node] = (uint32_t)(node - graph->shown.items) + 1;
        largest_flat = GREATER(largest_flat, llabs(weight_value(graph->nodes.items[*node].flat)));
    }
    AUTO_FREE bool *has_boxes = must_calloc(graph->nodes.count, sizeof *has_boxes);
    vector_each (node, &graph->shown) {
        size_t boxes_before = drawing.box_count;
        write_node(&drawing, *node, largest_flat);
        write_tag_boxes(&drawing, *node);
        has_boxes[*node] = drawing.box_count > boxes_before;
    }
    vector_each (shown, &graph->shown) {
        const struct graph_node *node = &graph->nodes.items[*shown];
        for (uint32_t i = 0; i < node->out_count; i++)
            if (numbers[graph_edge_out(graph, node, i)->to])
                write_edge(&drawing, graph_edge_out(graph, node, i), has_boxes[*shown]);
    }
    buffer_add_string(out, "}\n");
    vector_free(&drawing.tags);
    graph_deinit(graph);
    return NULL;
}
