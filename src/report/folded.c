#include <inttypes.h>

#include "report/call_tree.h"
#include "report/writers.h"

/* The format has no quoting, and a semicolon, as in Rust's "[u8; 4]", would split the frame. */
static void add_frame(struct buffer *path, const char *title)
{
    for (const char *semicolon; (semicolon = strchr(title, ';')); title = semicolon + 1) {
        buffer_add_text(path, text_between(title, semicolon));
        buffer_add_char(path, ':');
    }
    buffer_add_string(path, title);
}

static void add_count(const struct view *view, int64_t value, struct buffer *out)
{
    if (strcmp(view_sample_unit(view), MILLIONTHS) != 0) {
        buffer_printf(out, " %" PRId64 "\n", value);
        return;
    }
    buffer_printf(out, " %.6Lf", (long double)value / MILLION);
    while (vector_last(out) == '0')
        out->count--;
    out->count -= vector_last(out) == '.';
    buffer_add_char(out, '\n');
}

struct error *write_folded(struct view *view, struct buffer *out)
{
    AUTO_PLACES struct places places;
    places_init(&places, view, false);
    AUTO_CALL_TREE struct call_tree tree;
    call_tree_init(&tree, view, &places);

    int64_t without_stack = view_divided(view, weight_value(tree.nodes.items[0].flat));
    if (without_stack) {
        buffer_add_string(out, "<unknown>");
        add_count(view, without_stack, out);
    }
    AUTO_BUFFER struct buffer path = {0};
    AUTO_VECTOR VECTOR(size_t) path_ends = {0}; /* at each depth */
    vector_push(&path_ends, 0);
    for (uint32_t node = 0, depth = 0; (node = call_tree_next(&tree, node, true, &depth));) {
        path_ends.count = depth;
        path.count = vector_last(&path_ends);
        if (depth > 1)
            buffer_add_char(&path, ';');
        add_frame(&path, places_title(&places, tree.nodes.items[node].place));
        vector_push(&path_ends, path.count);
        int64_t value = view_divided(view, weight_value(tree.nodes.items[node].flat));
        if (value > 0 || (value < 0 && !view->settings.drop_negative)) {
            buffer_add_text(out, buffer_text(&path));
            add_count(view, value, out);
        }
    }
    return NULL;
}
