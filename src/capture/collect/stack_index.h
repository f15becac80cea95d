/* Adds frames to a chunk's tables, each once, and keeps their modules open until they are named. */
#pragma once

#include "recording/chunk.h"
#include "unwind/unwinder.h"

/* It goes with one chunk. Zeroed, it is empty. */
struct stack_index {
    VECTOR(struct module *) modules; /* beside the chunk's */
    struct map module_ids;
    struct id_index location_index;
    struct map stack_ids;
};

/* The module's id in the chunk; 0 for NULL. */
uint32_t stack_index_add_module(struct stack_index *index, struct chunk *chunk,
                                struct module *module);
/* The id of the stack that is `caller`, or 0 for none, and then the frame. */
uint32_t stack_index_add_frame(struct stack_index *index, struct chunk *chunk, uint32_t caller,
                               struct code_frame frame);
struct module *stack_index_module_of(const struct stack_index *index,
                                     const struct chunk_location *location);
void stack_index_deinit(struct stack_index *index);
