/*
 * Steps out of Go's frames: see go_step.h.
 *
 * A function with a frame has its return address at the stack pointer, and its caller's frame
 * pointer just below that. One without has the address in the link register.
 *
 * The chain holds the return address of each frame that has a frame record. The walk keeps its
 * place in the chain as it goes, so as to go on by it where the copy of the stack ends.
 */
#include "symbols/encoding_aarch64.h"
#include "unwind/go_step.h"

enum {
    /* Before it fakes a call, the runtime saves the link register in a frame of this size. */
    FAKED_CALL_FRAME = 16,
    CGO_CALL_FRAME = 16, /* what asmcgocall takes of the thread's stack */
    CHAIN_SEARCH = 256,
};

/* After frames that are not Go's, of which some may have no record. */
static void find_place_in_chain(struct walk *walk, uint64_t address)
{
    const struct snapshot *snapshot = walk->snapshot;
    size_t end = LESSER(snapshot->chain_length, walk->chain_position + CHAIN_SEARCH);
    for (size_t i = walk->chain_position; i < end; i++) {
        if (without_signature(snapshot->chain[i]) == address) {
            walk->chain_position = i + 1;
            return;
        }
    }
}

static bool step_by_chain(struct walk *walk)
{
    if (walk->chain_position >= walk->snapshot->chain_length)
        return false;
    walk->on_chain = true;
    walk->registers.values[REGISTER_PC] =
        without_signature(walk->snapshot->chain[walk->chain_position++]);
    return true;
}

static bool frame_pointer_is(const struct walk *walk, uint64_t wanted)
{
    uint64_t pointer;
    return register_read(&walk->registers, REGISTER_FP, &pointer) && pointer == wanted;
}

static bool has_record(const struct walk *walk, const struct unwind_rule *rule)
{
    return rule->go_frame_size > 0 &&
           (!walk->interrupted ||
            frame_pointer_is(walk, walk->registers.values[REGISTER_SP] - WORD));
}

/* A large frame may be dropped in two steps, and the stack pointer is then at nothing. */
static bool is_half_left(const struct walk *walk)
{
    struct code_frame frame = vector_last(walk->frames);
    uint32_t word = a64_at(&frame.module->file, frame.address);
    return walk->interrupted && a64_adds_constant(word) && a64_first_register(word) == ENCODED_SP &&
           a64_at(&frame.module->file, frame.address + INSTRUCTION_SIZE) == INSTRUCTION_RETURN;
}

static bool step_by_frame_size(struct walk *walk, const struct unwind_rule *rule)
{
    struct registers caller = walk->registers;
    uint64_t sp = caller.values[REGISTER_SP], return_address, word;
    walk->truncation = TRUNCATED_LOST_REGISTER;
    if (rule->go_frame_size > 0 && !is_half_left(walk)
            ? !walk_read(walk, sp, &return_address)
            : !register_read(&caller, REGISTER_LINK, &return_address))
        return false;
    caller.known &= ~REGISTER_BIT(REGISTER_LINK);
    caller.values[REGISTER_PC] = without_signature(return_address);
    caller.values[REGISTER_SP] += (uint64_t)rule->go_frame_size;
    if (rule->interrupts_caller) {
        if (!walk_read(walk, caller.values[REGISTER_SP], &word))
            return false;
        register_write(&caller, REGISTER_LINK, word);
        caller.values[REGISTER_SP] += FAKED_CALL_FRAME;
    }
    if (has_record(walk, rule)) {
        const struct snapshot *snapshot = walk->snapshot;
        bool is_in_step = walk->chain_position < snapshot->chain_length &&
                          snapshot->chain[walk->chain_position] == return_address;
        walk->chain_position = is_in_step ? walk->chain_position + 1 : snapshot->chain_length;
        caller.known &= ~REGISTER_BIT(REGISTER_FP);
        if (snapshot_read(snapshot, sp - WORD, &word))
            register_write(&caller, REGISTER_FP, word);
    }
    walk->registers = caller;
    return true;
}

/* From the thread's own stack, asmcgocall stays on it, and saves no goroutine. */
static bool leave_cgo_call_in_place(struct walk *walk)
{
    uint64_t *sp = &walk->registers.values[REGISTER_SP], goroutine, saved_sp;
    if (!snapshot_read(walk->snapshot, *sp, &goroutine) || goroutine ||
        !snapshot_read(walk->snapshot, *sp + WORD, &saved_sp) || saved_sp != *sp + CGO_CALL_FRAME)
        return false;
    *sp = saved_sp;
    return true;
}

/*
 * The kernel's chain ends where a frame pointer leads to a lower address, as from most system
 * stacks. The closure still tells who called systemstack. The collector's worker, which does most
 * of the work there, has no caller but `go`.
 */
static bool end_at_owner(struct walk *walk)
{
    struct code_frame owner = go_owner_of_closure(walk);
    if (!owner.module)
        return false;
    vector_push(walk->frames, owner);
    return go_is_below(walk, 0, "runtime.gcBgMarkWorker") && walk_stop(walk, STACK_IS_WHOLE);
}

static bool step_across_stacks(struct walk *walk, const struct unwind_rule *rule)
{
    struct go_function function = go_function_below(walk, 0);
    enum go_role role = go_role_of(function.name);
    uint64_t *values = walk->registers.values, word;
    if (role == GO_GROWS_STACK)
        return go_add_growing_call(walk, false);
    if (walk->on_chain)
        return role != GO_CALLS_C && role != GO_CALLED_BY_C && step_by_chain(walk);
    /* It has yet to leave its caller's stack, or is back on it. */
    if (vector_last(walk->frames).address == function.entry ||
        (rule->go_frame_size > 0 && frame_pointer_is(walk, values[REGISTER_SP] - WORD)))
        return step_by_frame_size(walk, rule);
    /* It makes itself a frame on the goroutine's stack, as if called from where that left Go. */
    if (role == GO_CALLED_BY_C && go_is_below(walk, 1, "runtime.cgocallbackg"))
        return step_by_frame_size(walk, rule);
    if (walk->interrupted || rule->go_frame_size <= 0 || role == GO_CALLED_BY_C)
        return walk_stop(walk, TRUNCATED_SWITCHING);
    /* asmcgocall gives C the frame pointer of the thread's stack, so the chain leads elsewhere. */
    if (role == GO_CALLS_C)
        return (leave_cgo_call_in_place(walk) || go_enter_goroutine_copy(walk)) &&
               step_by_frame_size(walk, rule);
    if (role == GO_CALLS_VDSO && register_read(&walk->registers, REGISTER_FP, &word) &&
        snapshot_read(walk->snapshot, word + WORD, &word)) {
        values[REGISTER_SP] = values[REGISTER_FP] + WORD;
        return step_by_frame_size(walk, rule);
    }
    /* Until Go 1.20 systemstack does as asmcgocall, so the chain must show a call of it. */
    return (step_by_chain(walk) &&
            (role == GO_CALLS_VDSO ||
             go_called_function(walk, values[REGISTER_PC]).address == function.entry)) ||
           end_at_owner(walk);
}

bool step_go(struct walk *walk, const struct unwind_rule *rule)
{
    struct registers *registers = &walk->registers;
    registers->known &= REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) |
                        REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_LINK);
    /* The record that the kernel makes for a signal holds the link register. */
    if (!walk->on_chain && walk->frames->count > 1 && !*go_function_below(walk, 1).name)
        find_place_in_chain(walk,
                            registers->values[walk->interrupted ? REGISTER_LINK : REGISTER_PC]);
    walk->truncation = TRUNCATED_OTHER_STACK;
    if (walk->on_chain && (walk->interrupted || rule->go_frame_size <= 0))
        return false;
    if (rule->kind == RULE_GO_SWITCH)
        return step_across_stacks(walk, rule);
    return (!walk->on_chain && step_by_frame_size(walk, rule)) ||
           (has_record(walk, rule) && step_by_chain(walk));
}
