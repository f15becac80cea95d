/* Works out a frame's layout from its function's instructions, where no table describes it. */
#pragma once

#include "unwind/control_flow.h"

/* In terms of the frame's own registers. An opaque root stands for a register that is lost. */
struct inferred_frame {
    struct symbolic_value caller[REGISTER_COUNT]; /* the preserved registers, sp and pc */
};

/* `is_in_call`: `pc` is a return address. False if the code leaves the layout in doubt. */
bool infer_frame(struct control_flow *graph, uint64_t pc, bool is_in_call,
                 struct inferred_frame *frame);
/*
 * One more than how far the frame pointer is above the stack pointer at `pc`. 0 if that is in doubt
 * or varies, as after alloca.
 */
uint64_t infer_frame_pointer(struct control_flow *graph, uint64_t pc, bool is_in_call);
