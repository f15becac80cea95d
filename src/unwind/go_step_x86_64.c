/*
 * Steps out of Go's frames: see go_step.h.
 *
 * The chain holds the return address of each frame that has a frame pointer. Leaving a function
 * that has none therefore passes over its caller, which is then named from the code, or else shown
 * as unknown.
 */
#include "processor/processor.h"
#include "unwind/go_step.h"

enum {
    LONGEST_PROLOGUE = 16, /* of assembly with a small frame and no check of its stack */
};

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
    walk->truncation = TRUNCATED_OTHER_STACK;
    /* Around a call of duffzero or duffcopy it points just below a frame that is now behind us. */
    uint64_t lowest = walk->snapshot->stack_address - WORD - WORD;
    if (!walk->on_chain && registers->values[REGISTER_SP] - lowest < walk->snapshot->stack_size &&
        registers->values[REGISTER_FP] - lowest < registers->values[REGISTER_SP] - lowest)
        return false;
    if (!walk->on_chain && register_read(registers, REGISTER_FP, &pointer) &&
        walk_read(walk, pointer, &saved_pointer) &&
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

static bool step_by_frame_size(struct walk *walk, const struct unwind_rule *rule)
{
    uint64_t *values = walk->registers.values;
    uint64_t return_slot = values[REGISTER_SP] + (uint64_t)rule->go_frame_size;
    if (!walk_read(walk, return_slot, &values[REGISTER_PC]))
        return false;
    values[REGISTER_SP] = return_slot + WORD;
    /* A callee may have changed the frame pointer. In a call, compiled code has saved its caller's.
     */
    if (rule->go_frame_size > 0 && !walk->interrupted && !go_function_below(walk, 0).is_assembly &&
        walk_read(walk, return_slot - WORD, &values[REGISTER_FP]))
        walk->registers.known |= REGISTER_BIT(REGISTER_FP);
    return true;
}

/* Leaves a function that has no frame pointer of its own, and its caller with it. */
static bool step_past_caller(struct walk *walk)
{
    if (!step_by_frame_pointer(walk))
        return false;
    uint64_t return_address = walk->registers.values[REGISTER_PC];
    struct code_frame site = go_locate(walk, return_address);
    struct go_function function;
    if (!site.module || !go_table_function(&site.module->rules.go, site.address, &function))
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    struct code_frame caller = go_called_function(walk, return_address);
    if (!caller.module)
        caller = go_owner_of_closure(walk);
    vector_push(walk->frames, caller);
    return true;
}

static bool step_out_of_signal(struct walk *walk)
{
    uint64_t *values = walk->registers.values;
    uint64_t saved = values[REGISTER_SP];
    if (walk->on_chain)
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    walk->registers.known |= REGISTER_BIT(REGISTER_FP);
    return walk_read(walk, saved + host_processor->place_in_signal_frame(REGISTER_PC),
                     &values[REGISTER_PC]) &&
           walk_read(walk, saved + host_processor->place_in_signal_frame(REGISTER_FP),
                     &values[REGISTER_FP]) &&
           walk_read(walk, saved + host_processor->place_in_signal_frame(REGISTER_SP),
                     &values[REGISTER_SP]);
}

static bool frame_is_linked(const struct walk *walk, const struct unwind_rule *rule)
{
    const uint64_t *values = walk->registers.values;
    return rule->go_frame_size > 0 && walk->registers.known & REGISTER_BIT(REGISTER_FP) &&
           values[REGISTER_FP] == values[REGISTER_SP] + (uint64_t)rule->go_frame_size - WORD;
}

static uint64_t offset_in_function(const struct walk *walk)
{
    return vector_last(walk->frames).address - go_function_below(walk, 0).entry;
}

/* Those that call the vDSO keep the goroutine's stack pointer in r12. Before that, r12 is stale. */
static bool left_frame_linked(const struct walk *walk, const struct unwind_rule *rule)
{
    uint64_t saved;
    return go_role_of(go_function_below(walk, 0).name) == GO_CALLS_VDSO &&
           walk->frames->count == 1 && offset_in_function(walk) >= LONGEST_PROLOGUE &&
           register_read(&walk->snapshot->registers, host_processor->go_vdso_register, &saved) &&
           walk->registers.values[REGISTER_FP] == saved + (uint64_t)rule->go_frame_size - WORD;
}

/* In its prologue or epilogue, where it is on its caller's stack and has no frame pointer. */
static bool is_entering_or_leaving(const struct walk *walk, const struct unwind_rule *rule)
{
    if (!walk->interrupted || walk->on_chain || frame_is_linked(walk, rule))
        return false;
    if (go_role_of(go_function_below(walk, 0).name) != GO_CALLS_VDSO)
        return offset_in_function(walk) == 0;
    uint64_t saved;
    return offset_in_function(walk) < LONGEST_PROLOGUE || rule->go_frame_size == 0 ||
           (walk->frames->count == 1 &&
            register_read(&walk->snapshot->registers, host_processor->go_vdso_register, &saved) &&
            saved == walk->registers.values[REGISTER_SP]);
}

static bool step_across_stacks(struct walk *walk, const struct unwind_rule *rule)
{
    enum go_role role = go_role_of(go_function_below(walk, 0).name);
    if (role == GO_SIGNAL_RETURN)
        return step_out_of_signal(walk);
    if (role == GO_GROWS_STACK)
        return go_add_growing_call(walk, true) && step_by_frame_pointer(walk);
    if (is_entering_or_leaving(walk, rule))
        return step_by_frame_size(walk, rule);
    /* Stopped further on, a thread may be half-way. racecall never touches the frame pointer. */
    if (walk->interrupted && !frame_is_linked(walk, rule) && !left_frame_linked(walk, rule) &&
        !go_is_below(walk, 0, "racecall"))
        return walk_stop(walk, TRUNCATED_SWITCHING);
    /* It makes itself a frame on the goroutine's stack, as if called from where that left Go. */
    if (role == GO_CALLED_BY_C && go_is_below(walk, 1, "runtime.cgocallbackg"))
        return walk->on_chain ? walk_stop(walk, TRUNCATED_OTHER_STACK)
                              : step_by_frame_size(walk, rule);
    if (role == GO_CALLS_C && !walk->on_chain && !walk->interrupted &&
        go_enter_goroutine_copy(walk))
        return step_by_frame_size(walk, rule);
    return rule->go_frame_size > 0 ? step_by_frame_pointer(walk) : step_past_caller(walk);
}

/* Leaves a function that a signal stopped on another stack, with the frame pointer its caller's. */
static bool step_below_signal(struct walk *walk, const struct unwind_rule *rule)
{
    /* Assembly with a frame may use that register for anything. */
    if (rule->interrupts_caller ||
        (rule->go_frame_size > 0 && go_function_below(walk, 0).is_assembly))
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    return step_past_caller(walk);
}

bool step_go(struct walk *walk, const struct unwind_rule *rule)
{
    walk->registers.known &=
        REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP);
    if (rule->kind == RULE_GO_SWITCH)
        return step_across_stacks(walk, rule);
    if (walk->on_chain && walk->interrupted)
        return walk_stop(walk, TRUNCATED_OTHER_STACK);
    if (walk->on_chain)
        return rule->go_frame_size > 0 ? step_by_frame_pointer(walk) : step_past_caller(walk);
    if (frame_is_linked(walk, rule))
        return step_by_frame_pointer(walk);
    /* Going by the frame's size is right in prologues and frameless leaves too. */
    if (step_by_frame_size(walk, rule))
        return true;
    uint64_t word;
    if (!walk->interrupted || walk->frames->count < 2 ||
        snapshot_read(walk->snapshot, walk->registers.values[REGISTER_SP], &word))
        return false;
    return step_below_signal(walk, rule);
}
