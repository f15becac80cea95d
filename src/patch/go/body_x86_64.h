/*
 * A Go function's instructions, and which of them move to its thunk. Wherever control can enter
 * moved ones, five bytes become a jump. No instruction may start in padding, as the runtime throws
 * if a signal finds it there; so a short stretch takes in its neighbours, and the branches to them.
 */
#pragma once

#include "patch/go/program.h"

enum {
    NO_INSTRUCTION = UINT32_MAX >> 1
};

struct go_instruction {
    struct instruction_facts facts;
    uint64_t start;
    uint32_t target;         /* the index of what it branches to within the function */
    uint32_t first_source;   /* a list of the branches to it */
    uint32_t next_source;    /* to the same target */
    uint32_t thunk_position; /* once it is written */
    bool is_pinned;          /* control comes to it by a way that cannot be moved */
    /*
     * Pinned, and even the thunk must reach it through the original function, so a loop can be
     * preempted.
     */
    bool is_preemption_point;
    bool is_exit;
    bool is_moved;
};

struct go_body {
    const struct go_table *table;
    const struct go_function *function;
    bool preempts_loops_at_end; /* and not at their heads */
    VECTOR(struct go_instruction) code;
    uint32_t stack_check; /* the index of its last branch */
};

/* Each gives NULL, or why the function cannot be hooked. */
const char *go_body_read(struct go_body *body, struct instruction_reader *reader);
/* Moves more, until each way into what is moved has room for a jump. */
const char *go_body_make_room(struct go_body *body);

static inline bool go_instruction_goes_on(const struct go_instruction *instruction)
{
    return instruction->facts.shape.flow == FLOW_ON || instruction->facts.shape.flow == FLOW_BRANCH;
}

/* Whether control can come to it from code that stays. */
bool go_body_is_entered(const struct go_body *body, const struct go_instruction *instruction);
