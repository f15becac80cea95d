/* Appends code to a plan's thunks. A field is the 32 bits that end an instruction. */
#pragma once

#include "patch/machine.h"

#define PUSH_FROM_PC "\xff\x35"
#define JUMP_THROUGH_PC "\xff\x25"

/* It ends where code can begin. The thunks start with the address of their stub. */
void emit_site(struct plan_builder *plan, const struct fetch_list *fetches,
               const struct call_site *site, size_t size);
/* Returns where its field is. */
uint32_t emit_with_field(struct plan_builder *plan, struct text opcode);
/* At a position in the thunks. */
void emit_aim(struct plan_builder *plan, uint32_t field, uint32_t target);
/* To an address in the module. */
void emit_jump(struct plan_builder *plan, uint64_t target);
/* The long form of a direct branch or jump. Returns its field, which is still to be aimed. */
uint32_t emit_branch(struct plan_builder *plan, const struct instruction_facts *facts);
bool emit_can_move(const struct instruction_facts *facts);
/* What does here as the instruction does in the module. */
void emit_moved(struct plan_builder *plan, const struct instruction_facts *facts);
