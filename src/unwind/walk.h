/* The state of one unwinding, which the steps for each kind of code share. */
#pragma once

#include "recording/truncation.h"
#include "unwind/address_space.h"
#include "unwind/code_frame.h"
#include "unwind/jit_rule.h"
#include "unwind/snapshot.h"

enum {
    WORD = sizeof(uint64_t)
};

struct walk {
    const struct address_space *space;
    const struct snapshot *snapshot;
    code_frame_vector *frames;
    struct registers registers; /* of the current frame */
    bool interrupted;           /* it was stopped at its program counter, and not in a call */
    /*
     * With a link register, a frame record may be anywhere in its frame. So after a step by frame
     * pointer, the stack pointer is only a lower bound.
     */
    bool knows_only_record;
    /* If it is unknown which of its calls the next frame is in: its function's start, to show. */
    uint64_t stand_in_address;
    /* In Go, once the stack pointer has left the copy, frame pointers lead on. */
    bool on_chain;
    size_t chain_position;
    size_t stubs_passed;
    size_t first_doubted;       /* from this frame on, inferred rules override the unwind tables */
    uint64_t cfa;               /* of the current frame, once a step has worked it out */
    uint64_t return_slot;       /* likewise */
    struct snapshot mirror;     /* see struct stack_mirror; empty unless the walk has met one */
    enum truncation truncation; /* why the last step failed */
};

/* Reads a word of the thread's stack as it was at the sample. If it cannot, it notes why. */
bool walk_read(struct walk *walk, uint64_t address, uint64_t *word);

/* At a frame of dwell's that has changed stacks, finds the copy of the one that it left. */
bool walk_enter_mirror(struct walk *walk);

/* For a step to return. */
static inline bool walk_stop(struct walk *walk, enum truncation reason)
{
    walk->truncation = reason;
    return false;
}

/* Moves the registers to the caller of a Go function. It may add frames that it passes over. */
bool step_go(struct walk *walk, const struct unwind_rule *rule);
/* Likewise for generated code. */
bool step_jit(struct walk *walk, struct jit_rule rule);
