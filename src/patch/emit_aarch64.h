/* Appends code to a plan's thunks. Each instruction gets a step, by which a sample is unwound. */
#pragma once

#include "patch/machine.h"

enum {
    /* The calling convention lets the code between a caller and its callee change these. */
    FIRST_SCRATCH = 16,
    SECOND_SCRATCH = 17,
};

struct emitter {
    struct plan_builder *plan;
    uint64_t origin; /* the instruction that the thunk stands for */
    uint32_t pushed_bytes;
};

/* Returns where the site is. Code can begin just after it. */
uint32_t emit_site(struct plan_builder *plan, const struct fetch_list *fetches,
                   const struct call_site *site, size_t size);
/* Returns where it is. */
uint32_t emit_instruction(const struct emitter *to, uint32_t word);
/* Aims the adr, conditional branch or load of a literal at `position` at another in the thunks. */
void emit_aim(struct plan_builder *plan, uint32_t position, uint32_t target);
/* Puts an address in the register. */
void emit_address(const struct emitter *to, unsigned number, enum fixup_kind kind, uint64_t value);
/* To an address in the module. */
void emit_jump(const struct emitter *to, uint64_t target);
/* Jumps to an address, through FIRST_SCRATCH. */
void emit_far_jump(const struct emitter *to, enum fixup_kind kind, uint64_t value);
bool emit_can_move(uint32_t word);
/* What does here as the origin does in the module, and then goes on there. */
void emit_moved(const struct emitter *to);
/* Has the origin replaced by a jump to that position. */
void emit_patch(const struct emitter *to, uint32_t position, uint32_t group);

static inline uint32_t a64_take_address(unsigned number)
{
    return 0x10000000 | number; /* adr */
}
