#include "patch/entrances_sweep.h"

enum {
    ENCODED_R11 = 11,
    OPCODE_STORE = 0x89,
    OPCODE_LOAD = 0x8b,
};

/*
 * A function with a frame pointer addresses its variables through that, and takes the value of the
 * stack pointer only to return it from alloca. r11 is the limit of a loop that probes a new frame.
 */
static bool may_resize_frame(const struct instruction_shape *shape)
{
    switch (shape->mnemonic) {
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_SUB:
        return shape->second_register == ENCODED_SP &&
               (shape->mnemonic == ZYDIS_MNEMONIC_AND || !shape->immediate_size);
    case ZYDIS_MNEMONIC_LEA:
        return shape->base == ENCODED_SP && shape->first_register != ENCODED_R11;
    case ZYDIS_MNEMONIC_MOV:
        if (shape->opcode == OPCODE_LOAD)
            return shape->second_register == ENCODED_SP && shape->first_register != ENCODED_FP;
        return shape->opcode == OPCODE_STORE && shape->first_register == ENCODED_SP &&
               shape->second_register != ENCODED_FP && shape->second_register != ENCODED_R11;
    default:
        return false;
    }
}

static void note_instruction(struct sweep *sweep, uint64_t address,
                             const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    struct entrance entrance = {.site = address,
                                .source = sweep->function.start,
                                .length = shape->length,
                                .kind = ENTRANCE_POINTER};
    if (shape->is_pc_relative)
        sweep_add(sweep, facts->target, entrance);
    if (sweep->has_fixed_addresses && !shape->has_target) {
        sweep_add(sweep, (uint64_t)facts->immediate, entrance);
        sweep_add(sweep, (uint64_t)facts->displacement, entrance);
    }
    entrance.kind = shape->flow == FLOW_CALL ? ENTRANCE_CALL : ENTRANCE_JUMP;
    bool stays = entrance.kind == ENTRANCE_JUMP && facts->target >= sweep->function.start &&
                 facts->target < sweep->function.end;
    if (shape->has_target && !stays)
        sweep_add(sweep, facts->target, entrance);
    if (sweep->function.start && may_resize_frame(shape))
        map_insert(&sweep->entrances->resizing, sweep->function.start);

    /* A call that ends a function does not return. Zeroes pad sections, and decode as an add. */
    bool is_padding = shape->mnemonic == ZYDIS_MNEMONIC_NOP ||
                      (shape->mnemonic == ZYDIS_MNEMONIC_ADD && !shape->opcode);
    bool runs_on = (shape->flow == FLOW_ON || shape->flow == FLOW_BRANCH) &&
                   shape->mnemonic != ZYDIS_MNEMONIC_INT3;
    if (!is_padding)
        sweep->running_on = runs_on ? entrance : (struct entrance){0};
}

void machine_sweep_range(struct sweep *sweep, uint64_t start, uint64_t end)
{
    struct cursor rest = elf_file_at(sweep->file, start);
    struct cursor code = cursor_take(&rest, LESSER(end - start, cursor_left(&rest)));
    struct instruction_facts facts;
    for (uint64_t address = start; cursor_left(&code); address = facts.end) {
        if (instruction_read(&sweep->reader, code, address, &facts))
            note_instruction(sweep, address, &facts);
        else
            facts.end = address + 1;
        code.at += facts.end - address;
    }
}
