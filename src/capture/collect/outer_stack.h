/* The outer frames of a running thread, as one read of its memory found them. */
#pragma once

#include "base/buffer.h"
#include "capture/processes/process.h"
#include "unwind/unwinder.h"

struct outer_frame {
    struct frame_extent extent;
    struct code_frame code;
    uint64_t callers_hash; /* the same for two frames that have the same callers */
};

struct outer_stack {
    size_t references;
    VECTOR(struct outer_frame) frames; /* innermost first */
};

/* For reading one thread's stack again and again. Zeroed, it is ready. */
struct outer_reader {
    struct outer_stack *last; /* or NULL */
    size_t size;              /* how much it took to reach the root */
};

/* NULL if it passes from one stack to a lower one, where frames could not be found by address. */
struct outer_stack *outer_stack_new(const code_frame_vector *frames,
                                    const struct unwind_trail *trail);
/*
 * Reads the thread's memory now, and unwinds from the last frame of `from`, as if that were still
 * there. NULL if that leads to no root. The stack is the reader's; retain it to keep it.
 */
struct outer_stack *outer_stack_read(struct outer_reader *reader, const struct process *process,
                                     const struct unwind_trail *from, struct buffer *scratch);
/* The frame of the stack that a sample's last frame is, or NULL. */
const struct outer_frame *outer_stack_find(const struct outer_stack *stack,
                                           struct frame_extent extent);
NEVER_NULL struct outer_stack *outer_stack_retain(struct outer_stack *stack);
void outer_stack_release(struct outer_stack *stack);
/* Has the kernel map the pages around `sp` that the thread has not used, so that it copies them. */
void outer_stack_touch(pid_t pid, uint64_t sp, struct buffer *scratch);
