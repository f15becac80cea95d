/* A thread's frames with their places in memory: a sample's, and beyond those a later read's. */
#pragma once

#include "base/buffer.h"
#include "capture/collect/batch.h"
#include "unwind/unwinder.h"

struct outer_frame {
    struct frame_extent extent;
    struct code_frame code;
    uint32_t id; /* in the current batch, of the stack that ends with this frame; or 0 */
};

/* Zeroed, it is empty. */
struct outer_stack {
    VECTOR(struct outer_frame) frames; /* innermost first */
};

/*
 * Adds a walk's frames, or only the last if its trail has no extents. False if they pass from one
 * stack to a lower one, where frames could not be found by address.
 */
bool outer_stack_add(struct outer_stack *stack, const code_frame_vector *frames,
                     const struct unwind_trail *trail);
/*
 * Reads the thread's memory now, and unwinds from the stack's last frame, where `from` ended, as if
 * that were still there. False if that leads to no root. `size` keeps how much had to be read.
 */
bool outer_stack_read_rest(struct outer_stack *stack, const struct process *process,
                           const struct unwind_trail *from, size_t *size, struct buffer *scratch);
/* It shares nothing with the original. */
struct outer_stack outer_stack_copy(const struct outer_stack *stack);
/* The frame with that CFA, or NULL. It is never the root. */
struct outer_frame *outer_stack_find(const struct outer_stack *stack, uint64_t cfa);
/* The id in the batch of the stack of a frame's callers. */
uint32_t outer_stack_add_callers(struct outer_stack *stack, struct outer_frame *frame,
                                 struct batch *batch);
/* For when the batch is handed over. */
void outer_stack_forget_ids(struct outer_stack *stack);
void outer_stack_deinit(struct outer_stack *stack);

/* Has the kernel map the pages around `sp` that the thread has not used, so that it copies them. */
void outer_stack_touch(pid_t pid, uint64_t sp, struct buffer *scratch);
