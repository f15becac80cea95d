#include "report/flame_layout.h"

#include <math.h>

void flame_layout_init(struct flame_layout *layout, struct view *view)
{
    *layout = (struct flame_layout){.view = view};
    places_init(&layout->places, view, false);
    call_tree_init(&layout->tree, view, &layout->places);
    const struct tree_node *nodes = layout->tree.nodes.items;
    layout->sizes = must_calloc(layout->tree.nodes.count, sizeof *layout->sizes);
    for (size_t node = layout->tree.nodes.count; node--;) {
        int64_t flat = nodes[node].flat.sum;
        if (flat > 0 || !view->settings.drop_negative)
            layout->sizes[node] += (uint64_t)llabs(flat);
        layout->is_difference |= flat < 0;
        if (node)
            layout->sizes[nodes[node].parent] += layout->sizes[node];
    }
}

size_t flame_layout_boxes(const struct flame_layout *layout, double narrowest,
                          flame_box_vector *boxes)
{
    if (!layout->sizes[0])
        return 0;
    AUTO_VECTOR VECTOR(double) next_start = {0}; /* at each depth */
    vector_push(&next_start, 0);
    size_t hidden = 0;
    struct flame_box box = {0};
    do {
        box.start = vector_at(&next_start, box.depth);
        box.width = (double)layout->sizes[box.node] / (double)layout->sizes[0];
        next_start.items[box.depth] += box.width;
        next_start.count = box.depth + 1;
        vector_push(&next_start, box.start);
        bool is_shown = box.width >= narrowest;
        if (is_shown)
            vector_push(boxes, box);
        else
            hidden += layout->sizes[box.node] > 0;
        box.node = call_tree_next(&layout->tree, box.node, is_shown, &box.depth);
    } while (box.node);
    return hidden;
}

const char *flame_title(struct flame_layout *layout, uint32_t node)
{
    return node ? places_title(&layout->places, layout->tree.nodes.items[node].place) : "all";
}

double flame_net_change(const struct flame_layout *layout, uint32_t node)
{
    double net = (double)layout->tree.nodes.items[node].cum.sum;
    return fmax(fmin(net / (double)GREATER(layout->sizes[node], 1), 1), -1);
}

void flame_layout_deinit(struct flame_layout *layout)
{
    free(layout->sizes);
    call_tree_deinit(&layout->tree);
    places_deinit(&layout->places);
}
