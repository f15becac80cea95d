/* A trace's strings and stacks. Each generation numbers its own, and a wait may outlast many. */
#pragma once

#include "capture/collect/batch.h"
#include "import/go/wire.h"

/* Each distinct stack is one of these, until the tables go. */
struct go_stack {
    code_frame_vector frames; /* innermost first; at least one */
    const char *leaf;         /* the names of functions */
    const char *root;
    /* Its id in the batch with this number, without and with the frame [runqueue]. */
    uint64_t batch_number;
    uint32_t batch_ids[2];
};

struct go_tables {
    struct module *module; /* that all frames are in */
    struct map strings;    /* these two by the current generation's ids */
    struct map stacks;
    VECTOR(struct text) texts;
    struct map distinct_stacks;
};

void go_tables_init(struct go_tables *tables);
struct error *go_tables_enter(struct go_tables *tables, const struct go_generation *generation);
/* False if there is none with that id. 0 is the empty string, and gives no stack. */
bool go_tables_string(const struct go_tables *tables, uint64_t id, struct text *text);
bool go_tables_stack(const struct go_tables *tables, uint64_t id, struct go_stack **stack);
/* The function of one of a stack's frames. */
NEVER_NULL const char *go_frame_name(struct code_frame frame);
void go_tables_deinit(struct go_tables *tables);
