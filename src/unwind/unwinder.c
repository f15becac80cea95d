#include "unwind/unwinder.h"

#include <sys/uio.h>

#include "unwind/expression.h"
#include "unwind/machine.h"
#include "unwind/walk.h"
#include "wire/calls.h"

static bool recover(struct walk *walk, const struct place *place, uint64_t frame_address,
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
        return walk_read(walk, address, value);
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
               (place->kind == PLACE_COMPUTED || walk_read(walk, *value, value));
    default:
        return false;
    }
}

static bool step_native(struct walk *walk, const struct unwind_rule *rule, bool changes_stack)
{
    uint64_t frame_address;
    if (walk->on_chain || !recover(walk, &rule->frame_address, 0, &frame_address))
        return false;
    walk->cfa = frame_address;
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
    if ((caller.known & needed) != needed ||
        !(moved_outwards || rule->returns_from_signal || changes_stack))
        return false;
    walk->registers = caller;
    return true;
}

static bool is_return_stub(struct code_frame frame)
{
    return frame.module->return_stubs &&
           frame.address - frame.module->return_stubs < (uint64_t)RETURN_STUBS * RETURN_STUB_SIZE;
}

static bool step_past_return_stub(struct walk *walk, const struct code_region *region,
                                  struct code_frame frame)
{
    uint64_t offset = frame.address - frame.module->return_stubs;
    uint64_t index = offset / RETURN_STUB_SIZE;
    uint64_t *pc = &walk->registers.values[REGISTER_PC];
    if (offset % RETURN_STUB_SIZE > RETURN_STUB_RETURN)
        walk->registers.values[REGISTER_SP] += WORD;
    walk->interrupted = false;
    if (++walk->stubs_passed == MAX_UNWOUND_FRAMES)
        return false;
    const struct map_entry *known =
        walk->snapshot->hooks ? map_find(&walk->snapshot->hooks->return_addresses, index) : NULL;
    if (known) {
        *pc = known->number;
        return true;
    }
    /* A stub's return address never changes once it is set, so it can be read after the sample. */
    struct iovec to = {pc, WORD};
    struct iovec from = {(void *)(region->bias + frame.module->return_addresses + index * WORD),
                         WORD};
    return process_vm_readv(walk->snapshot->pid, &to, 1, &from, 1, 0) == WORD;
}

static bool step(struct walk *walk, const struct module *module, const struct unwind_rule *rule)
{
    walk->truncation = TRUNCATED_LOST_REGISTER;
    if (rule->kind != RULE_NATIVE)
        return step_go(walk, rule);
    /* dwell's code is built without frame pointers, but for the function that changes stacks. */
    bool changes_stack =
        module->return_stubs && rule->frame_address.base == REGISTER_FP && walk_enter_mirror(walk);
    return step_native(walk, rule, changes_stack);
}

/* Adds the frame at the walk's registers. STACK_IS_WHOLE, with no rule, if that is a stub's. */
static enum truncation add_frame(struct walk *walk, const struct code_region *region,
                                 const struct unwind_rule **rule)
{
    uint64_t address = walk->registers.values[REGISTER_PC] - !walk->interrupted;
    struct code_frame frame = {region->module, address - region->bias};
    *rule = NULL;
    if (!frame.module->readable) {
        vector_push(walk->frames, frame);
        return TRUNCATED_UNREADABLE_FILE;
    }
    if (is_return_stub(frame))
        return step_past_return_stub(walk, region, frame) ? STACK_IS_WHOLE
                                                          : TRUNCATED_UNREADABLE_PROCESS;
    *rule = rule_table_get(&frame.module->rules, frame.address);
    if (!walk->interrupted && !(*rule)->ends_call)
        return TRUNCATED_NO_CALL;
    /* A signal's trampoline is entered at its first byte, with no call before it. */
    frame.address += (*rule)->returns_from_signal && !walk->interrupted;
    vector_push(walk->frames, frame);
    return (*rule)->kind == RULE_NONE ? TRUNCATED_NO_RULE : STACK_IS_WHOLE;
}

static enum truncation follow_callers(struct walk *walk, struct unwind_trail *trail)
{
    const struct code_region *region = NULL;
    for (bool is_leaf = true; walk->frames->count < MAX_UNWOUND_FRAMES; is_leaf = false) {
        const uint64_t *values = walk->registers.values;
        uint64_t address = values[REGISTER_PC] - !walk->interrupted;
        if (!region || address < region->start || address >= region->end)
            region = vector_find_range(&walk->space->regions, address);
        if (!region || !region->module) {
            if (region || is_leaf)
                vector_push(walk->frames, {NULL, 0});
            return region || is_leaf ? TRUNCATED_NO_FILE : TRUNCATED_NO_CALL;
        }
        const struct unwind_rule *rule;
        enum truncation truncation = add_frame(walk, region, &rule);
        if (truncation)
            return truncation;
        if (!rule)
            continue;
        trail->last = (struct frame_extent){.sp = values[REGISTER_SP], .pc = values[REGISTER_PC]};
        walk->cfa = 0;
        bool goes_on = rule->kind != RULE_OUTERMOST && step(walk, region->module, rule);
        trail->last.cfa = walk->cfa;
        while (trail->keeps_extents && trail->extents.count < walk->frames->count)
            vector_push(&trail->extents, trail->last);
        if (!goes_on)
            return rule->kind == RULE_OUTERMOST ? STACK_IS_WHOLE : walk->truncation;
        walk->interrupted = rule->interrupts_caller;
    }
    return TRUNCATED_TOO_DEEP;
}

enum truncation unwind_with_trail(const struct address_space *space,
                                  const struct snapshot *snapshot, code_frame_vector *frames,
                                  struct unwind_trail *trail)
{
    struct walk walk = {.space = space,
                        .snapshot = snapshot,
                        .frames = frames,
                        .registers = snapshot->registers,
                        .interrupted = !snapshot->is_at_call};
    enum truncation truncation = follow_callers(&walk, trail);
    trail->registers = walk.registers;
    trail->interrupted = walk.interrupted;
    return truncation;
}

enum truncation unwind(const struct address_space *space, const struct snapshot *snapshot,
                       code_frame_vector *frames)
{
    return unwind_with_trail(space, snapshot, frames, &(struct unwind_trail){0});
}
