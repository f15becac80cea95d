#include "report/call_tree.h"

#include "base/map.h"

/* Most nodes have one child, so the first is kept in its parent and only others in the index. */
static uint32_t find_child(struct call_tree *tree, struct id_index *index, uint32_t parent,
                           uint32_t place)
{
    uint32_t first = tree->nodes.items[parent].first_child;
    if (first && tree->nodes.items[first].place == place)
        return first;
    if (first) {
        uint64_t hash = hash_u64(map_key_pair(parent, place));
        id_index_each (candidate, index, hash) {
            const struct tree_node *node = &tree->nodes.items[candidate.id];
            if (node->parent == parent && node->place == place)
                return candidate.id;
        }
        id_index_add(index, hash, tree->nodes.count);
    } else {
        tree->nodes.items[parent].first_child = (uint32_t)tree->nodes.count;
    }
    vector_push(&tree->nodes, {.place = place, .parent = parent, .is_inline = true});
    return (uint32_t)tree->nodes.count - 1;
}

static int compare_places(const void *left, const void *right, void *context)
{
    return places_compare(context, *(const uint32_t *)left, *(const uint32_t *)right);
}

/* Sorts the nodes by place, with no chain to follow: that would wait for memory at each step. */
static void link_siblings(struct call_tree *tree, struct places *places)
{
    struct tree_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *positions = must_calloc(places->all.count, sizeof *positions);
    AUTO_VECTOR u32_vector used = {0};
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        nodes[nodes[node].parent].first_child = 0;
        if (!positions[nodes[node].place]++)
            vector_push(&used, nodes[node].place);
    }
    vector_sort_with(&used, compare_places, places);
    uint32_t count = 0;
    vector_each (place, &used)
        positions[*place] = count += positions[*place];
    AUTO_FREE uint32_t *sorted = must_calloc(count, sizeof *sorted);
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        sorted[--positions[nodes[node].place]] = node;
    while (count--) {
        struct tree_node *node = &nodes[sorted[count]];
        node->next_sibling = nodes[node->parent].first_child;
        nodes[node->parent].first_child = sorted[count];
    }
}

void call_tree_init(struct call_tree *tree, const struct view *view, struct places *places)
{
    *tree = (struct call_tree){0};
    vector_push(&tree->nodes, {0});
    CLEANUP(id_index_deinit) struct id_index index = {0};
    const uint32_t *starts = places->starts.items;
    vector_each (sample, &view->profile->samples) {
        struct weight weight = view_weight(view, sample);
        const uint32_t *frames = sample_frames(view->profile, sample);
        uint32_t node = 0;
        uint32_t depth = weight.sum || weight.divisor ? sample->depth : 0;
        for (uint32_t i = 0; i < depth; i++) {
            const uint32_t *run = starts + frames[depth - 1 - i];
            for (uint32_t step = run[0]; step < run[1]; step++) {
                node = find_child(tree, &index, node, places->steps.items[step]);
                tree->nodes.items[node].is_inline &= step != run[0];
            }
        }
        weight_add(&tree->nodes.items[node].flat, weight);
        vector_push(&tree->sample_leaves, node);
    }
    for (size_t node = tree->nodes.count; node--;) {
        struct tree_node *child = &tree->nodes.items[node];
        weight_add(&child->cum, child->flat);
        if (node)
            weight_add(&tree->nodes.items[child->parent].cum, child->cum);
    }
    link_siblings(tree, places);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend, uint32_t *depth)
{
    const struct tree_node *nodes = tree->nodes.items;
    if (descend && nodes[node].first_child) {
        ++*depth;
        return nodes[node].first_child;
    }
    for (; node && !nodes[node].next_sibling; node = nodes[node].parent)
        --*depth;
    return nodes[node].next_sibling;
}

void call_tree_deinit(struct call_tree *tree)
{
    vector_free(&tree->nodes);
    vector_free(&tree->sample_leaves);
}
