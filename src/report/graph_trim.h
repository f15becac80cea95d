/* Chooses what a report shows of a graph, and says what it left out. */
#pragma once

#include "report/graph.h"

/* Sorts, applies -nodefraction, -nodecount and -edgefraction, and makes the edges. */
void graph_trim(struct graph *graph);
/* Unless the user named a unit, picks one in which the smallest node still shows. */
void graph_choose_unit(const struct graph *graph, bool whole_numbers);
/* The report's heading. */
void graph_describe(const struct graph *graph, struct buffer *out);
