#include "report/node_tags.h"

#include "base/scan.h"

struct set_tags {
    string_id text;
    bool has_size;
    int64_t size;
};

/* For each label set. To free. */
static struct set_tags *describe_sets(struct profile *profile)
{
    struct set_tags *sets = must_calloc(profile->label_sets.count, sizeof *sets);
    AUTO_BUFFER struct buffer text = {0};
    for (uint32_t set = 0; set < profile->label_sets.count; set++) {
        struct label_list labels = profile_labels(profile, set);
        text.count = 0;
        vector_each (label, &labels) {
            const char *key = profile_string(profile, label->key);
            if (label->text && strcmp(key, DIFF_BASE_KEY) != 0)
                buffer_printf(&text, "%s%s:%s", text.count ? "\n" : "", key,
                              profile_string(profile, label->text));
            if (!label->text && strcmp(key, "bytes") == 0)
                sets[set] = (struct set_tags){.text = 0, .has_size = true, .size = label->number};
        }
        sets[set].text = profile_intern_text(profile, buffer_text(&text));
    }
    return sets;
}

/* In a recording of one thread, each box would only repeat that thread's name. */
static void drop_universal_thread_tags(const struct profile *profile, struct set_tags *sets)
{
    string_id common = 0;
    vector_each (sample, &profile->samples) {
        string_id text = sets[sample->label_set].text;
        if (!text_contains(profile_text(profile, text), "\nthread:"))
            continue;
        if (common && text != common)
            return;
        common = text;
    }
    for (size_t set = 0; set < profile->label_sets.count; set++)
        sets[set].text = sets[set].text == common ? 0 : sets[set].text;
}

static int compare_tags(const void *left, const void *right)
{
    const struct node_tag *a = left;
    const struct node_tag *b = right;
    if (a->node != b->node || a->text != b->text)
        return COMPARE(map_key_pair(a->node, a->text), map_key_pair(b->node, b->text));
    return a->is_size != b->is_size ? COMPARE(a->is_size, b->is_size) : COMPARE(a->size, b->size);
}

static void add_weight(node_tag_vector *tags, struct id_index *index, struct node_tag more)
{
    uint64_t hash =
        hash_pair(map_key_pair(more.node, more.text), (uint64_t)more.size + more.is_size);
    id_index_each (candidate, index, hash) {
        struct node_tag *tag = &vector_at(tags, candidate.id);
        if (compare_tags(tag, &more) == 0) {
            weight_add(&tag->flat, more.flat);
            weight_add(&tag->cum, more.cum);
            return;
        }
    }
    id_index_add(index, hash, tags->count);
    vector_push(tags, more);
}

void node_tags_gather(const struct graph *graph, size_t node_count, int64_t cutoff,
                      node_tag_vector *tags)
{
    struct profile *profile = graph->view->profile;
    AUTO_FREE struct set_tags *sets = describe_sets(profile);
    drop_universal_thread_tags(profile, sets);
    /* 0 for a node that is not wanted; otherwise one more than the last sample that it was in. */
    AUTO_FREE size_t *stamps = must_calloc(graph->nodes.count, sizeof *stamps);
    for (size_t i = 0; i < LESSER(node_count, graph->shown.count); i++)
        stamps[graph->shown.items[i]] = 1;
    CLEANUP(id_index_deinit) struct id_index index = {0};
    AUTO_VECTOR u32_vector nodes = {0};
    size_t stamp = 1;
    vector_each (sample, &profile->samples) {
        struct set_tags set = sets[sample->label_set];
        struct weight weight = view_weight(graph->view, sample);
        if ((!set.text && !set.has_size) || (!weight.sum && !weight.divisor))
            continue;
        graph_nodes_of_sample(graph, sample, &nodes);
        stamp++;
        vector_each (node, &nodes) {
            if (!stamps[*node] || stamps[*node] == stamp)
                continue;
            stamps[*node] = stamp;
            struct weight flat = *node == vector_last(&nodes) ? weight : (struct weight){0};
            if (set.text)
                add_weight(tags, &index,
                           (struct node_tag){.node = *node,
                                             .text = set.text,
                                             .is_size = false,
                                             .size = 0,
                                             .flat = flat,
                                             .cum = weight});
            if (set.has_size)
                add_weight(tags, &index,
                           (struct node_tag){.node = *node,
                                             .text = set.text,
                                             .is_size = true,
                                             .size = set.size,
                                             .flat = flat,
                                             .cum = weight});
        }
    }
    size_t kept = 0;
    vector_each (tag, tags)
        if (llabs(tag->flat.sum) >= cutoff || llabs(tag->cum.sum) >= cutoff)
            tags->items[kept++] = *tag;
    tags->count = kept;
    vector_sort(tags, compare_tags);
}

struct node_tag_list node_tags_of(const node_tag_vector *tags, uint32_t node)
{
    size_t first = node ? vector_upper_bound(tags, node, node - 1) : 0;
    size_t end = vector_upper_bound(tags, node, node);
    return (struct node_tag_list){.items = first < end ? tags->items + first : NULL,
                                  .count = end - first};
}
