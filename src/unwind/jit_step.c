/* Steps through generated code: see jit_rule.h. */
#include "unwind/walk.h"

static bool step_by_frame_pointer(struct walk *walk, struct registers *caller)
{
    uint64_t pointer, saved, return_address;
    if (!register_read(&walk->registers, REGISTER_FP, &pointer) ||
        pointer < walk->registers.values[REGISTER_SP] || pointer % WORD)
        return walk_stop(walk, TRUNCATED_NO_FILE);
    if (!walk_read(walk, pointer, &saved) || !walk_read(walk, pointer + WORD, &return_address))
        return false;
    register_write(caller, REGISTER_FP, saved);
    register_write(caller, REGISTER_PC, return_address);
    register_write(caller, REGISTER_SP, pointer + WORD + WORD);
    return true;
}

static bool step_by_stack_pointer(struct walk *walk, struct jit_rule rule, struct registers *caller)
{
    uint64_t sp = walk->registers.values[REGISTER_SP], word;
    if (rule.return_address < 0)
        return walk_stop(walk, TRUNCATED_NO_FILE);
    if (!walk_read(walk, sp + (uint64_t)rule.return_address, &word))
        return false;
    /* Such code saves no other register, or else has no use for those of a native caller. */
    *caller = walk->registers;
    caller->known &= REGISTER_BIT(REGISTER_FP);
    register_write(caller, REGISTER_PC, word);
    register_write(caller, REGISTER_SP, sp + (uint64_t)rule.return_address + WORD);
    /* Below the stack pointer, it has been popped already. */
    if (!rule.frame_pointer_below || rule.frame_pointer_below > rule.return_address)
        return true;
    if (!walk_read(walk, sp + (uint64_t)(rule.return_address - rule.frame_pointer_below), &word))
        return false;
    register_write(caller, REGISTER_FP, word);
    return true;
}

static bool step_by_link(struct walk *walk, struct registers *caller)
{
    uint64_t link;
    if (!register_read(&walk->registers, REGISTER_LINK, &link))
        return walk_stop(walk, TRUNCATED_LOST_REGISTER);
    *caller = walk->registers;
    caller->known &= REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_SP);
    register_write(caller, REGISTER_PC, link);
    return true;
}

/*
 * Code with a frame has a link register that is left over from its last call, and so leads back
 * into itself; or that is left over from its own caller, and so is in its frame record too.
 */
static bool is_link_fresh(const struct walk *walk)
{
    const struct jit_guide *guide = walk->snapshot->jit;
    uint64_t link, saved = 0, pc = walk->registers.values[REGISTER_PC];
    snapshot_read(walk->snapshot, walk->registers.values[REGISTER_FP] + WORD, &saved);
    return register_read(&walk->registers, REGISTER_LINK, &link) && link != saved &&
           guide->follows_call(guide->context, without_signature(link)) &&
           !guide->is_same_function(guide->context, pc, without_signature(link));
}

bool step_jit(struct walk *walk, struct jit_rule rule)
{
    const struct jit_guide *guide = walk->snapshot->jit;
    struct registers caller = {0};
    if (rule.kind == JIT_NO_RULE)
        return walk_stop(walk, TRUNCATED_NO_FILE);
    if (HAS_LINK_REGISTER && rule.kind == JIT_PERHAPS_FRAMELESS)
        rule.kind = is_link_fresh(walk) ? JIT_BY_LINK : JIT_BY_FRAME_POINTER;
    if (walk->knows_only_record)
        rule.kind = JIT_BY_FRAME_POINTER;
    bool has_stepped = rule.kind == JIT_BY_LINK ? step_by_link(walk, &caller)
                                                : rule.kind != JIT_BY_FRAME_POINTER &&
                                                      step_by_stack_pointer(walk, rule, &caller);
    uint64_t pointer = walk->registers.values[REGISTER_FP];
    /* A word at or above the frame pointer is the return address of a frame that has been built. */
    if (rule.kind == JIT_PERHAPS_FRAMELESS)
        has_stepped = has_stepped && caller.values[REGISTER_SP] <= pointer &&
                      guide->follows_call(guide->context, caller.values[REGISTER_PC]);
    if (!has_stepped) {
        caller.known = 0;
        if (rule.kind == JIT_BY_STACK_POINTER || rule.kind == JIT_BY_LINK ||
            !step_by_frame_pointer(walk, &caller))
            return false;
    }
    caller.values[REGISTER_PC] = without_signature(caller.values[REGISTER_PC]);
    walk->knows_only_record = HAS_LINK_REGISTER;
    walk->registers = caller;
    walk->cfa = caller.values[REGISTER_SP];
    walk->return_slot = rule.kind == JIT_BY_LINK ? 0 : walk->cfa - WORD;
    walk->interrupted = false;
    return true;
}
