#include "unwind/unwinder.h"

#include <sys/uio.h>

#include "unwind/expression.h"
#include "unwind/machine.h"
#include "wire/calls.h"

enum {
    WORD = sizeof(uint64_t)
};

struct walk {
    const struct address_space *space;
    const struct snapshot *snapshot;
    code_frame_vector *frames;
    struct registers registers; /* of the current frame */
    bool interrupted;           /* it was stopped at its program counter, and not in a call */
    /* In Go, once the stack pointer has left the copy, frame pointers lead on. */
    bool on_chain;
    size_t chain_position;
    size_t stubs_passed;
};

static bool recover(const struct walk *walk, const struct place *place, uint64_t frame_address,
                    uint64_t *value)
{
    const struct registers *registers = &walk->registers;
    switch (place->kind) {
    case PLACE_SAVED: {
        uint64_t address = frame_address + (uint64_t)place->offset;
        /* Compilers do not retract a rule when an epilogue pops the register. */
        if (walk->interrupted && address < registers->values[REGISTER_SP] &&
            address < walk->snapshot->stack_address && place->target != REGISTER_PC)
            return register_read(registers, place->target, value);
        return snapshot_read(walk->snapshot, address, value);
    }
    case PLACE_RELATIVE:
        if (!register_read(registers, place->base, value))
            return false;
        *value += (uint64_t)place->offset;
        return true;
    case PLACE_SAVED_BY_CODE:
    case PLACE_COMPUTED:
        return expression_evaluate(place->operations, place->operation_count, walk->snapshot,
                                   registers, frame_address, value) &&
               (place->kind == PLACE_COMPUTED || snapshot_read(walk->snapshot, *value, value));
    default:
        return false;
    }
}

static bool step_native(struct walk *walk, const struct unwind_rule *rule)
{
    uint64_t frame_address;
    if (walk->on_chain || !recover(walk, &rule->frame_address, 0, &frame_address))
        return false;
    struct registers caller = walk->registers;
    caller.known &= PRESERVED_REGISTERS;
    register_write(&caller, REGISTER_SP, frame_address);
    for (const struct place *place = rule->places; place < rule->places + rule->place_count;
         place++) {
        uint64_t value;
        if (recover(walk, place, frame_address, &value))
            register_write(&caller, place->target, value);
        else
            caller.known &= ~(1U << place->target);
    }
    const uint32_t needed = 1 << REGISTER_PC | 1 << REGISTER_SP;
    /* Only a leaf, such as vfork, can have its return address off the stack. */
    bool moved_outwards =
        caller.values[REGISTER_SP] + walk->interrupted > walk->registers.values[REGISTER_SP];
    walk->registers = caller;
    return (caller.known & needed) == needed && (moved_outwards || rule->returns_from_signal);
}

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
        if (!snapshot_read(walk->snapshot, pointer, &pointer))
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
        pointer >= registers->values[REGISTER_SP] &&
        snapshot_read(walk->snapshot, pointer, &saved_pointer) &&
        snapshot_read(walk->snapshot, pointer + WORD, &return_address)) {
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

static bool step_go(struct walk *walk, const struct unwind_rule *rule)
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
    return snapshot_read(walk->snapshot, return_slot, &registers->values[REGISTER_PC]);
}

static bool is_return_stub(struct code_frame frame)
{
    return frame.module->return_stubs &&
           frame.address - frame.module->return_stubs < (uint64_t)RETURN_STUBS * RETURN_STUB_SIZE;
}

/* A stub's return address never changes once it is set, so it can be read after the sample. */
static bool step_past_return_stub(struct walk *walk, const struct code_region *region,
                                  struct code_frame frame)
{
    uint64_t offset = frame.address - frame.module->return_stubs;
    uint64_t *pc = &walk->registers.values[REGISTER_PC];
    struct iovec to = {pc, WORD};
    struct iovec from = {
        (void *)(region->bias + frame.module->return_addresses + offset / RETURN_STUB_SIZE * WORD),
        WORD};
    if (offset % RETURN_STUB_SIZE > RETURN_STUB_RETURN)
        walk->registers.values[REGISTER_SP] += WORD;
    walk->interrupted = false;
    walk->stubs_passed++;
    return process_vm_readv(walk->snapshot->pid, &to, 1, &from, 1, 0) == WORD &&
           walk->stubs_passed < MAX_UNWOUND_FRAMES;
}

bool unwind(const struct address_space *space, const struct snapshot *snapshot,
            code_frame_vector *frames)
{
    struct walk walk = {space, snapshot, frames, snapshot->registers, !snapshot->is_at_call,
                        false, 0};
    const struct code_region *region = NULL;
    for (bool is_leaf = true; frames->count < MAX_UNWOUND_FRAMES; is_leaf = false) {
        uint64_t address = walk.registers.values[REGISTER_PC] - !walk.interrupted;
        if (!region || address < region->start || address >= region->end)
            region = vector_find_range(&space->regions, address);
        if (!region || !region->module) {
            if (region || is_leaf)
                vector_push(frames, {NULL, 0});
            return false;
        }
        struct code_frame frame = {region->module, address - region->bias};
        if (!frame.module->readable) {
            vector_push(frames, frame);
            return false;
        }
        if (is_return_stub(frame)) {
            if (!step_past_return_stub(&walk, region, frame))
                return false;
            continue;
        }
        const struct unwind_rule *rule = rule_table_get(&frame.module->rules, frame.address);
        if (!walk.interrupted && !rule->ends_call)
            return false; /* the callee's unwind entry was wrong, or this is a coroutine's base */
        /* A signal's trampoline is entered at its first byte, with no call before it. */
        frame.address += rule->returns_from_signal && !walk.interrupted;
        vector_push(frames, frame);
        if (rule->kind == RULE_NONE || rule->kind == RULE_OUTERMOST)
            return rule->kind == RULE_OUTERMOST;
        if (!(rule->kind == RULE_NATIVE ? step_native(&walk, rule) : step_go(&walk, rule)))
            return false;
        walk.interrupted = rule->interrupts_caller;
    }
    return false;
}
