/* The boxes of a flame graph that are wide enough to see at one zoom. */
#include <inttypes.h>

#include "base/regex.h"
#include "report/report.h"
#include "web/profiles.h"

#define NARROWEST_PIXELS 0.75

enum {
    DEEPEST = 400 /* a canvas can be only so tall */
};

struct flame_writer {
    struct flame_layout *layout;
    struct json_writer *out;
    uint64_t *paths;     /* for each node, a hash of the titles that lead to it */
    bool *matches;       /* for each place */
    struct map name_ids; /* by place, from 1 */
    u32_vector named;    /* a node for each of those */
};

/* A path names a box in a URL, and means the same under other filters. */
static uint64_t *hash_paths(struct flame_layout *layout)
{
    const struct call_tree *tree = &layout->tree;
    uint64_t *paths = must_calloc(tree->nodes.count, sizeof *paths);
    AUTO_FREE uint64_t *titles = must_calloc(layout->places.all.count + 1, sizeof *titles);
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        uint64_t *title = &titles[tree->nodes.items[node].place];
        if (!*title)
            *title = hash_bytes(flame_title(layout, node), strlen(flame_title(layout, node)));
        paths[node] = hash_pair(paths[tree->nodes.items[node].parent], *title) >> 16;
    }
    return paths;
}

static uint32_t find_zoomed(const struct flame_writer *writer, struct question *question)
{
    uint64_t path = strtoull(question_text(question, "zoom", ""), NULL, 16);
    for (uint32_t node = 0; node < writer->layout->tree.nodes.count; node++)
        if (writer->paths[node] == path && (!node || writer->layout->sizes[node]))
            return node;
    warnings_add(&question->notices, "the frame that was zoomed to has no samples here");
    return 0;
}

/* Also of boxes that are too narrow to send. One inside another adds nothing. */
static void write_matched(const struct flame_writer *writer, uint32_t top)
{
    const struct flame_layout *layout = writer->layout;
    struct weight matched = {0};
    uint32_t node = top;
    uint32_t depth = 0;
    do {
        bool matches = node && writer->matches[layout->tree.nodes.items[node].place];
        if (matches)
            weight_add(&matched, layout->tree.nodes.items[node].cum);
        node = call_tree_next(&layout->tree, node, !matches, &depth);
    } while (node && (int32_t)depth > 0);
    json_add_figure(writer->out, "matched", view_figure(layout->view, weight_value(matched)).text);
    json_add_figure(writer->out, "matched_share",
                    view_percent(layout->view, weight_value(matched)).text);
}

static void write_box(struct flame_writer *writer, struct flame_box box)
{
    struct json_writer *out = writer->out;
    const struct view *view = writer->layout->view;
    const struct tree_node *node = &writer->layout->tree.nodes.items[box.node];
    struct map_entry *name = map_insert(&writer->name_ids, box.node ? node->place + 1 : 0);
    if (!name->number) {
        vector_push(&writer->named, box.node);
        name->number = writer->named.count;
    }
    json_open(out, NULL, '[');
    buffer_printf(json_begin_value(out, NULL), "\"%" PRIx64 "\"", writer->paths[box.node]);
    json_add_unsigned(out, NULL, name->number - 1);
    json_add_unsigned(out, NULL, box.depth);
    json_add_real(out, NULL, box.start);
    json_add_real(out, NULL, box.width);
    json_add_figure(out, NULL, view_figure(view, weight_value(node->cum)).text);
    json_add_figure(out, NULL, view_percent(view, weight_value(node->cum)).text);
    json_add_real(out, NULL, flame_net_change(writer->layout, box.node));
    json_close(out);
}

static void write_boxes(struct flame_writer *writer, uint32_t top, int64_t pixels)
{
    struct flame_layout *layout = writer->layout;
    struct json_writer *out = writer->out;
    AUTO_VECTOR u32_vector above = {0};
    for (uint32_t node = top; node;) {
        node = layout->tree.nodes.items[node].parent;
        if (above.count < DEEPEST / 2 || !node)
            vector_push(&above, node);
    }
    uint32_t offset = (uint32_t)above.count;
    AUTO_VECTOR flame_box_vector boxes = {0};
    json_add_unsigned(out, "hidden",
                      flame_layout_boxes(layout, top, NARROWEST_PIXELS / (double)pixels,
                                         DEEPEST - offset, &boxes));
    json_add_unsigned(out, "zoom_depth", offset);
    json_open(out, "boxes", '[');
    for (uint32_t depth = 0; depth < offset; depth++)
        write_box(writer, (struct flame_box){.node = above.items[offset - 1 - depth],
                                             .depth = depth,
                                             .start = 0,
                                             .width = 1});
    vector_each (box, &boxes)
        write_box(writer, (struct flame_box){.node = box->node,
                                             .depth = box->depth + offset,
                                             .start = box->start,
                                             .width = box->width});
    json_close(out);
    json_open(out, "names", '[');
    vector_each (node, &writer->named) {
        json_open(out, NULL, '[');
        json_add_string(out, NULL, flame_title(layout, *node));
        json_add_flag(out, NULL, *node && writer->matches[layout->tree.nodes.items[*node].place]);
        json_close(out);
    }
    json_close(out);
}

struct error *answer_flame(struct profiles *profiles, struct question *question)
{
    enum tree_direction direction =
        question_flag(question, "invert", false) ? FROM_LEAVES : FROM_ROOTS;
    int64_t pixels = question_number(question, "width", 1, WIDEST_CANVAS, USUAL_CANVAS);
    AUTO_REGEX struct regex *search = NULL;
    TRY(error_wrap(regex_create(question_text(question, "search", NULL), &search), "search"));
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, REPORT_RANKS, &chosen));
    struct flame_layout *layout = &chosen->flames[direction];
    if (!layout->view)
        flame_layout_init(layout, &chosen->view, direction);

    AUTO_FREE uint64_t *paths = hash_paths(layout);
    AUTO_FREE bool *matches = must_calloc(layout->places.all.count + 1, sizeof *matches);
    for (uint32_t place = 0; search && place < layout->places.all.count; place++)
        matches[place] = regex_matches(search, text_of(places_title(&layout->places, place)));
    TRY(regex_check(search));
    struct flame_writer writer = {
        .layout = layout, .out = question->out, .paths = paths, .matches = matches};
    uint32_t top = find_zoomed(&writer, question);
    json_add_flag(question->out, "has_losses", layout->is_difference);
    if (search)
        write_matched(&writer, top);
    write_boxes(&writer, top, pixels);
    map_deinit(&writer.name_ids);
    vector_free(&writer.named);
    return NULL;
}
