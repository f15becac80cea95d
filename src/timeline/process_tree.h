/* A recording's processes, and who started which. */
#pragma once

#include "recording/chunk.h"

#define PROCESSES_TRACK "processes"

struct listed_process {
    struct chunk_process record; /* its strings are the tree's */
    int64_t wall_start_ns;       /* which tells one recording from another */
    uint32_t depth;
    uint32_t lane; /* no two processes in one lane overlap in time */
};

/* Zeroed, it is empty. */
struct process_tree {
    VECTOR(struct listed_process) processes;
    struct map places; /* to one more than the index, until it is arranged */
    struct string_table strings;
};

void process_tree_add_chunk(struct process_tree *tree, const struct chunk *chunk);
/* Sorts them by their starts, and gives them their lanes. */
void process_tree_arrange_in_time(struct process_tree *tree);
/* After that: puts each after its parent and its elder siblings' descendants, and sets depths. */
void process_tree_arrange_by_parent(struct process_tree *tree);
/* "0", "SIGKILL", "running" or "?". To free. */
NEVER_NULL char *process_describe_end(const struct chunk_process *process);
void process_tree_deinit(struct process_tree *tree);
