/*
 * How to leave a frame of generated code. Such code keeps a frame pointer, except in prologues,
 * epilogues and small stubs, where following it would skip the caller. Running the next few
 * instructions symbolically tells which is the case.
 */
#pragma once

#include "unwind/code_frame.h"

enum jit_rule_kind {
    JIT_NO_RULE,
    JIT_BY_FRAME_POINTER,
    JIT_BY_STACK_POINTER,
    JIT_BY_LINK,
    /* As if it had no frame, if that leads to a return address, and else by the frame pointer. */
    JIT_PERHAPS_FRAMELESS,
};

/* It fits in a map's value. `return_address` is an offset from the stack pointer. */
struct jit_rule {
    int32_t return_address;
    int16_t frame_pointer_below; /* how far below that the caller's is saved; 0 if it is not */
    uint8_t kind;
};

/*
 * `code` needs only its bytes and segments. `is_in_call`: `pc` is a return address. It gives
 * no rule if the instructions do not tell.
 */
struct jit_rule jit_rule_infer(const struct elf_file *code, uint64_t pc, bool is_in_call);

/* What the unwinder asks about a process that generates code. */
struct jit_guide {
    /* `frame` has no module unless a binary holds the code. False if there is no code at `pc`. */
    bool (*describe)(void *context, uint64_t pc, bool is_in_call, struct code_frame *frame,
                     struct jit_rule *rule);
    bool (*follows_call)(void *context, uint64_t address);
    bool (*is_same_function)(void *context, uint64_t address, uint64_t return_address);
    void *context;
    /* A binary whose code without unwind tables was generated too, as V8's built-ins were. */
    const struct module *engine;
};
