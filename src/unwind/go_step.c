#include "unwind/machine.h"
#include "unwind/walk.h"

/* Finds the entry of the sampler's chain that was read through the current frame pointer. */
static bool join_chain(struct walk *walk)
{
    uint64_t wanted;
    if (!register_read(&walk->registers, REGISTER_FP, &wanted))
        return false;
    uint64_t pointer = walk->snapshot->registers.values[REGISTER_FP];
    for (size_t position = 0; position < walk->snapshot->chain_length; position++) {
        if (pointer == wanted) {
            walk->on_chain = true;
            walk->chain_position = position;
            return true;
        }
        if (!walk_read(walk, pointer, &pointer))
            break;
    }
    return false;
}

/* Leaves the frame that the frame pointer points at. */
static bool step_by_frame_pointer(struct walk *walk)
{
    struct registers *registers = &walk->registers;
    uint64_t pointer;
    uint64_t saved_pointer;
    uint64_t return_address;
    if (!walk->on_chain && register_read(registers, REGISTER_FP, &pointer) &&
        pointer >= registers->values[REGISTER_SP] && walk_read(walk, pointer, &saved_pointer) &&
        walk_read(walk, pointer + WORD, &return_address)) {
        registers->values[REGISTER_FP] = saved_pointer;
        registers->values[REGISTER_SP] = pointer + WORD + WORD;
        registers->values[REGISTER_PC] = return_address;
        return true;
    }
    if ((!walk->on_chain && !join_chain(walk)) ||
        walk->chain_position >= walk->snapshot->chain_length)
        return false;
    registers->values[REGISTER_PC] = walk->snapshot->chain[walk->chain_position++];
    return true;
}

/*
 * In Go 1.19 the functions that switch stacks have no frame, so the frame pointer is their
 * caller's, and following it passes over that caller. The call that made its frame names it.
 */
static bool add_passed_caller(struct walk *walk)
{
    uint64_t return_address = walk->registers.values[REGISTER_PC];
    const struct code_region *region = vector_find_range(&walk->space->regions, return_address);
    if (!region || !region->module || elf_file_was_overwritten(&region->module->file))
        return false;
    uint64_t caller = machine_call_target(&region->module->file, return_address - region->bias);
    struct go_function function;
    if (!go_table_function(&region->module->rules.go, caller, &function) ||
        function.entry != caller)
        return false;
    vector_push(walk->frames, {region->module, caller});
    return true;
}

bool step_go(struct walk *walk, const struct unwind_rule *rule)
{
    struct registers *registers = &walk->registers;
    registers->known &= 1 << REGISTER_PC | 1 << REGISTER_SP | 1 << REGISTER_FP;
    uint64_t return_slot = registers->values[REGISTER_SP] + (uint64_t)rule->go_frame_size;
    /* Going by the frame's size is right in prologues and frameless leaves too. */
    bool frame_is_linked =
        rule->go_frame_size > 0 && registers->values[REGISTER_FP] == return_slot - WORD;
    if (rule->kind == RULE_GO_SWITCH) {
        /* Stopped in such a function, a thread may be half-way through the switch. */
        if (walk->interrupted && !frame_is_linked)
            return false;
        return step_by_frame_pointer(walk) && (rule->go_frame_size > 0 || add_passed_caller(walk));
    }
    if (walk->on_chain)
        return rule->go_frame_size > 0 && !walk->interrupted && step_by_frame_pointer(walk);
    if (frame_is_linked)
        return step_by_frame_pointer(walk);
    registers->values[REGISTER_SP] = return_slot + WORD;
    return walk_read(walk, return_slot, &registers->values[REGISTER_PC]);
}
