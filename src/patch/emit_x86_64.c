#include "patch/emit_x86_64.h"

enum {
    THUNK_ALIGNMENT = 16,
    FIRST_COUNTED_BRANCH = 0xe0, /* loop and jrcxz, which have no long form */
    LAST_COUNTED_BRANCH = 0xe3,
    NEAR_CALL = 2,
    MODRM_OPERATION = 0x38,
    MODRM_JUMP = 0x20,
};

bool emit_can_move(const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    if (shape->mnemonic == ZYDIS_MNEMONIC_XBEGIN || shape->mnemonic == ZYDIS_MNEMONIC_INT3 ||
        (facts->shape.is_pc_relative && shape->has_short_address))
        return false;
    return facts->shape.flow != FLOW_CALL || facts->shape.has_target ||
           (shape->first_register == NEAR_CALL && shape->base != ENCODED_SP &&
            shape->second_register != ENCODED_SP);
}

void emit_site(struct plan_builder *plan, const struct fetch_list *fetches,
               const struct call_site *site, size_t size)
{
    size_t fetches_size = site->flags & SITE_HAS_FETCHES ? sizeof *fetches : 0;
    if (!plan->thunks.count)
        emit_word(plan, FIXUP_ENTRY_STUB, 0);
    while ((emit_position(plan) + fetches_size + size) % THUNK_ALIGNMENT)
        buffer_add_char(&plan->thunks, '\xcc');
    buffer_add(&plan->thunks, fetches, fetches_size);
    buffer_add(&plan->thunks, site, size);
}

static void set_offset(struct plan_builder *plan, uint32_t field, uint64_t target, uint32_t from)
{
    uint32_t offset = (uint32_t)target - from;
    memcpy(plan->thunks.items + field, &offset, sizeof offset);
}

uint32_t emit_with_field(struct plan_builder *plan, struct text opcode)
{
    buffer_add_text(&plan->thunks, opcode);
    buffer_add(&plan->thunks, &(uint32_t){0}, sizeof(uint32_t));
    return emit_position(plan) - (uint32_t)sizeof(uint32_t);
}

void emit_aim(struct plan_builder *plan, uint32_t field, uint32_t target)
{
    set_offset(plan, field, target, field + (uint32_t)sizeof(uint32_t));
}

/* For 32 bits of the instruction that was just added. */
static void aim_at_module(struct plan_builder *plan, uint32_t field, uint64_t target)
{
    set_offset(plan, field, target, emit_position(plan));
    vector_push(&plan->fixups, {.offset = field, .kind = FIXUP_DISTANCE});
}

void emit_jump(struct plan_builder *plan, uint64_t target)
{
    aim_at_module(plan, emit_with_field(plan, TEXT("\xe9")), target);
}

/* Returns where the copy begins. */
static uint32_t add_copy(struct plan_builder *plan, const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    uint32_t start = emit_position(plan);
    buffer_add(&plan->thunks, elf_file_at(plan->file, facts->end - shape->length).at,
               shape->length);
    if (facts->shape.is_pc_relative)
        aim_at_module(plan, start + shape->displacement_offset, facts->target);
    return start;
}

/* It pushes the return address that it had, which unwinding needs, and jumps. */
static void add_call(struct plan_builder *plan, const struct instruction_facts *facts)
{
    uint32_t field = emit_with_field(plan, TEXT(PUSH_FROM_PC));
    if (facts->shape.has_target) {
        emit_jump(plan, facts->target);
    } else {
        uint32_t modrm = add_copy(plan, facts) + facts->shape.modrm_offset;
        plan->thunks.items[modrm] =
            (char)((plan->thunks.items[modrm] & ~MODRM_OPERATION) | MODRM_JUMP);
    }
    emit_aim(plan, field, emit_position(plan));
    emit_word(plan, FIXUP_MODULE, facts->end);
}

uint32_t emit_branch(struct plan_builder *plan, const struct instruction_facts *facts)
{
    uint8_t opcode = facts->shape.opcode;
    if (facts->shape.flow == FLOW_BRANCH &&
        (opcode < FIRST_COUNTED_BRANCH || opcode > LAST_COUNTED_BRANCH)) {
        const char long_form[] = {0x0f, (char)(0x80 | (opcode & 0xf))};
        return emit_with_field(plan, (struct text){.start = long_form, .length = sizeof long_form});
    }
    if (facts->shape.flow == FLOW_BRANCH) {
        /* If taken, it passes a short jump that would pass the long one. */
        add_copy(plan, facts);
        vector_last(&plan->thunks) = SHORT_JUMP_SIZE;
        buffer_add_text(&plan->thunks, TEXT("\xeb\x05"));
    }
    return emit_with_field(plan, TEXT("\xe9"));
}

void emit_moved(struct plan_builder *plan, const struct instruction_facts *facts)
{
    if (facts->shape.flow == FLOW_CALL)
        add_call(plan, facts);
    else if (facts->shape.has_target)
        aim_at_module(plan, emit_branch(plan, facts), facts->target);
    else
        add_copy(plan, facts);
}
