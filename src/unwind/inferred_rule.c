/* Puts an inferred frame in the form that call-frame information has. */
#include <dwarf.h>

#include "processor/processor.h"
#include "unwind/infer.h"
#include "unwind/rule.h"

static struct place place_of(struct arena *arena, struct symbolic_value value)
{
    if (value.root >= REGISTER_PC)
        return (struct place){.kind = PLACE_UNKNOWN};
    if (!value.load_count)
        return (struct place){
            .kind = PLACE_RELATIVE, .base = (uint8_t)value.root, .offset = (int64_t)value.offset};
    Dwarf_Op operations[2 * MAX_LOADS + 1];
    uint8_t count = 0;
    for (size_t i = 0; i < value.load_count; i++) {
        operations[count++] =
            (Dwarf_Op){.atom = (uint8_t)(i ? DW_OP_plus_uconst : DW_OP_breg0 + value.root),
                       .number = (uint64_t)value.loads[i]};
        operations[count++] = (Dwarf_Op){.atom = DW_OP_deref};
    }
    operations[count++] = (Dwarf_Op){.atom = DW_OP_plus_uconst, .number = value.offset};
    return (struct place){.kind = PLACE_COMPUTED,
                          .operation_count = count,
                          .operations = arena_copy(arena, operations, count * sizeof *operations)};
}

static struct place register_place(struct arena *arena, struct symbolic_value value,
                                   struct symbolic_value cfa)
{
    if (!value.load_count || value.offset)
        return place_of(arena, value);
    struct symbolic_value address = value;
    address.offset = (uint64_t)address.loads[--address.load_count];
    address.loads[address.load_count] = 0;
    if (!symbolic_same_base(address, cfa))
        return place_of(arena, value);
    return (struct place){.kind = PLACE_SAVED, .offset = (int64_t)(address.offset - cfa.offset)};
}

const struct unwind_rule *rule_table_infer(struct rule_table *table, uint64_t pc, bool is_in_call)
{
    static const struct unwind_rule no_rule = {.kind = RULE_NONE};
    uint64_t key = pc << 1 | is_in_call;
    const struct map_entry *known = map_find(&table->inferred_rules, key);
    if (known)
        return known->pointer ?: &no_rule;
    struct inferred_frame frame;
    if (elf_file_was_overwritten(table->file) ||
        !infer_frame(table->control_flow, pc, is_in_call, &frame)) {
        map_insert(&table->inferred_rules, key);
        return &no_rule;
    }
    struct symbolic_value cfa = frame.caller[REGISTER_SP];
    struct place places[REGISTER_COUNT];
    uint8_t count = 0;
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (number != REGISTER_PC && (!(host_processor->preserved_registers >> number & 1) ||
                                      symbolic_is_initial(frame.caller[number], number)))
            continue;
        places[count] = register_place(&table->arena, frame.caller[number], cfa);
        places[count++].target = (uint8_t)number;
    }
    struct unwind_rule *rule = arena_alloc(&table->arena, sizeof *rule + count * sizeof *places);
    *rule = (struct unwind_rule){.kind = RULE_NATIVE,
                                 .is_inferred = true,
                                 .place_count = count,
                                 .frame_address = place_of(&table->arena, cfa)};
    memcpy(rule->places, places, count * sizeof *places);
    map_insert(&table->inferred_rules, key)->pointer = rule;
    return rule;
}

bool rule_table_frame_pointer(struct rule_table *table, uint64_t pc, bool is_in_call,
                              uint64_t *height)
{
    uint64_t key = pc << 1 | is_in_call;
    if (!map_find(&table->frame_pointer_heights, key)) {
        uint64_t found = elf_file_was_overwritten(table->file)
                             ? 0
                             : infer_frame_pointer(table->control_flow, pc, is_in_call);
        map_insert(&table->frame_pointer_heights, key)->number = found;
    }
    *height = map_insert(&table->frame_pointer_heights, key)->number;
    return (*height)--;
}
