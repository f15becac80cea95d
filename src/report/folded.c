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

struct error *write_folded(struct view *view, struct buffer *out)
{
    AUTO_PLACES struct places places;
    places_init(&places, view, false);
    AUTO_CALL_TREE struct call_tree tree;
    call_tree_init(&tree, view, &places);

    int64_t without_stack = view_divided(view, weight_value(tree.nodes.items[0].flat));
    if (without_stack)
        buffer_printf(out, "<unknown> %" PRId64 "\n", without_stack);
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
            buffer_printf(out, " %" PRId64 "\n", value);
        }
    }
    return NULL;
}
