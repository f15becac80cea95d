/* How the cost of a graph's node divides among tags, for the small boxes that hang from it. */
#pragma once

#include "report/graph.h"

struct node_tag {
    uint32_t node;
    string_id text; /* the sample's string tags, a line each; or empty */
    bool is_size;   /* it is the share of those samples that have this "bytes" tag */
    int64_t size;
    struct weight flat;
    struct weight cum;
};

typedef VECTOR(struct node_tag) node_tag_vector;

/* The tags of the first `node_count` nodes shown that reach the cutoff: by node, text, size. */
void node_tags_gather(const struct graph *graph, size_t node_count, int64_t cutoff,
                      node_tag_vector *tags);
/* Those of one node. Can be walked with vector_each. */
struct node_tag_list {
    const struct node_tag *items;
    size_t count;
};

struct node_tag_list node_tags_of(const node_tag_vector *tags, uint32_t node);
