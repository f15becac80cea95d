#include "unwind/unwinder.h"

#include <sys/uio.h>

#include "unwind/expression.h"
#include "unwind/machine.h"
#include "unwind/walk.h"
#include "wire/calls.h"

bool walk_read(struct walk *walk, uint64_t address, uint64_t *word)
{
    return snapshot_read(walk->snapshot, address, word) || walk_stop(walk, TRUNCATED_PAST_COPY);
}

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

enum truncation unwind(const struct address_space *space, const struct snapshot *snapshot,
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
            return region || is_leaf ? TRUNCATED_NO_FILE : TRUNCATED_NO_CALL;
        }
        struct code_frame frame = {region->module, address - region->bias};
        if (!frame.module->readable) {
            vector_push(frames, frame);
            return TRUNCATED_UNREADABLE_FILE;
        }
        if (is_return_stub(frame)) {
            if (!step_past_return_stub(&walk, region, frame))
                return TRUNCATED_UNREADABLE_PROCESS;
            continue;
        }
        const struct unwind_rule *rule = rule_table_get(&frame.module->rules, frame.address);
        if (!walk.interrupted && !rule->ends_call)
            return TRUNCATED_NO_CALL;
        /* A signal's trampoline is entered at its first byte, with no call before it. */
        frame.address += rule->returns_from_signal && !walk.interrupted;
        vector_push(frames, frame);
        if (rule->kind == RULE_NONE || rule->kind == RULE_OUTERMOST)
            return rule->kind == RULE_OUTERMOST ? STACK_IS_WHOLE : TRUNCATED_NO_RULE;
        walk.truncation = TRUNCATED_LOST_REGISTER;
        if (!(rule->kind == RULE_NATIVE ? step_native(&walk, rule) : step_go(&walk, rule)))
            return walk.truncation;
        walk.interrupted = rule->interrupts_caller;
    }
    return TRUNCATED_TOO_DEEP;
}
