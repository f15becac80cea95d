/* Chooses the nodes of a drawing: where the cost branches counts for more than a plain chain. */
#pragma once

#include "report/node_tags.h"

enum {
    MAX_TAG_BOXES = 4
};

/* In place of graph_trim. Also gathers the tags of the nodes that are left. */
void graph_trim_for_drawing(struct graph *graph, node_tag_vector *tags);
