#include "unwind/jit_rule.h"

#include "unwind/symbolic.h"

enum {
    MOST_INSTRUCTIONS = 160,
    MOST_BRANCHES = 4, /* that wait to be tried */
    /* A trampoline, as Python's are, returns this soon after its call. */
    MOST_AFTER_CALL = 3,
    LARGEST_FRAME = 1 << 20,
    WORD_SIZE = sizeof(uint64_t),
};

struct path {
    uint64_t pc;
    int left_after_call; /* negative before any call */
    struct symbolic_state state;
};

static const struct jit_rule by_frame_pointer = {.kind = JIT_BY_FRAME_POINTER};

/* Whether the value is the word that lies at some offset from the stack pointer now. */
static bool is_stack_word(struct symbolic_value value, int32_t *offset)
{
    *offset = *value.loads;
    return value.root == REGISTER_SP && value.load_count == 1 && !value.offset &&
           abs(*offset / 2) < LARGEST_FRAME / 2;
}

/* The rule, given what the caller's two words will turn out to be. */
static struct jit_rule rule_from(struct symbolic_value return_address,
                                 struct symbolic_value frame_pointer, enum jit_rule_kind kind)
{
    struct jit_rule rule = {.kind = (uint8_t)kind};
    int32_t offset;
    /* At a computed jump, the link register may be left over from a call that has returned. */
    if (HAS_LINK_REGISTER && symbolic_is_initial(return_address, REGISTER_LINK))
        return (struct jit_rule){.kind = !symbolic_is_initial(frame_pointer, REGISTER_FP)
                                             ? JIT_NO_RULE
                                         : kind == JIT_PERHAPS_FRAMELESS ? JIT_PERHAPS_FRAMELESS
                                                                         : JIT_BY_LINK};
    /* After an epilogue, a jump is a tail call. */
    if (frame_pointer.load_count)
        rule.kind = JIT_BY_STACK_POINTER;
    if (return_address.root == REGISTER_FP ||
        (frame_pointer.root == REGISTER_FP && frame_pointer.load_count))
        return by_frame_pointer;
    bool is_saved = is_stack_word(frame_pointer, &offset);
    if (!is_stack_word(return_address, &rule.return_address) ||
        (is_saved ? (uint32_t)(rule.return_address - offset) > INT16_MAX
                  : !symbolic_is_initial(frame_pointer, REGISTER_FP)))
        return (struct jit_rule){0};
    rule.frame_pointer_below = (int16_t)(is_saved ? rule.return_address - offset : 0);
    return rule;
}

static struct symbolic_value word_at(const struct symbolic_state *state, unsigned base, int offset)
{
    return symbolic_load(state, symbolic_add(state->registers[base], (uint64_t)offset),
                         symbolic_opaque(0, 0));
}

static struct jit_rule rule_at_exit(const struct symbolic_state *state, enum jit_rule_kind kind)
{
    return rule_from(symbolic_return_address(state), state->registers[REGISTER_FP], kind);
}

/* A function that calls has its frame by then. It may have built it on the way here. */
static struct jit_rule rule_at_call(const struct symbolic_state *state)
{
    if (symbolic_is_initial(state->registers[REGISTER_FP], REGISTER_FP))
        return by_frame_pointer;
    return rule_from(word_at(state, REGISTER_FP, WORD_SIZE), word_at(state, REGISTER_FP, 0),
                     JIT_BY_STACK_POINTER);
}

/* False if the path goes on. It ends with no rule if it tells nothing. */
static bool advance(const struct elf_file *code, struct path *path, struct flow *flow,
                    struct jit_rule *rule)
{
    const struct symbolic_value *frame_pointer = &path->state.registers[REGISTER_FP];
    bool is_after_call = path->left_after_call >= 0;
    *flow = symbolic_execute(code, path->pc, &path->state);
    path->pc = flow->kind == FLOW_JUMP ? flow->target : flow->next;
    if (flow->kind == FLOW_RETURN || flow->returns_and_pops) {
        /* A callee may have taken its arguments off the stack, which only a frame pointer undoes.
         */
        *rule = is_after_call && !symbolic_is_initial(*frame_pointer, REGISTER_FP)
                    ? by_frame_pointer
                    : rule_at_exit(&path->state, JIT_BY_STACK_POINTER);
    } else if (is_after_call) {
        *rule = by_frame_pointer;
        return flow->kind != FLOW_NEXT || !path->left_after_call--;
    } else if (flow->kind == FLOW_CALL) {
        *rule = rule_at_call(&path->state);
        path->left_after_call = MOST_AFTER_CALL;
        return rule->kind != JIT_BY_FRAME_POINTER;
    } else if (flow->kind == FLOW_COMPUTED_JUMP || flow->kind == FLOW_IMPORT_JUMP) {
        *rule = frame_pointer->root == REGISTER_SP && !frame_pointer->load_count
                    ? rule_at_call(&path->state)
                    : rule_at_exit(&path->state, JIT_PERHAPS_FRAMELESS);
    } else {
        *rule = (struct jit_rule){0};
        return flow->kind == FLOW_STOP;
    }
    return true;
}

struct jit_rule jit_rule_infer(const struct elf_file *code, uint64_t pc, bool is_in_call)
{
    /* With a link register, no function can call before it has made a frame record. */
    if (HAS_LINK_REGISTER && is_in_call)
        return by_frame_pointer;
    struct path paths[MOST_BRANCHES + 1];
    paths->pc = pc;
    paths->left_after_call = is_in_call ? MOST_AFTER_CALL : -1;
    symbolic_init(&paths->state);
    struct jit_rule best = {0};
    for (size_t count = 1, steps = 0; count && steps < MOST_INSTRUCTIONS; steps++) {
        struct path *path = &paths[count - 1];
        uint64_t from = path->pc;
        struct jit_rule rule;
        struct flow flow;
        bool has_ended = advance(code, path, &flow, &rule);
        if (has_ended && rule.kind && rule.kind != JIT_PERHAPS_FRAMELESS)
            return rule;
        if (has_ended && !best.kind)
            best = rule;
        /* The way out of a loop is a branch that was passed. */
        if (has_ended || (flow.kind == FLOW_JUMP && flow.target <= from && count > 1)) {
            count--;
        } else if (flow.kind == FLOW_BRANCH && flow.target > from && count <= MOST_BRANCHES) {
            paths[count++] = *path;
            path->pc = flow.target;
        } else if (path->state.registers[REGISTER_FP].root == REGISTER_SP &&
                   !path->state.registers[REGISTER_FP].load_count &&
                   (rule = rule_at_call(&path->state)).kind) {
            return rule;
        }
    }
    return best;
}
