#include "unwind/unwinder.h"

#include <dwarf.h>
#include <inttypes.h>
#include <sys/uio.h>

#include "base/debug_log.h"
#include "processor/processor.h"
#include "unwind/control_flow.h"
#include "unwind/expression.h"
#include "unwind/link_search.h"
#include "wire/calls.h"

enum {
    /* How far above the stack pointer find_frame_address looks for the caller's saved one. */
    LARGEST_REALIGNED_FRAME = 8192,
    LARGEST_ALLOCA = 256 << 10, /* that a longer copy is asked for, to find its end */
    /* A wrong table can lead to stale return addresses, so the walk may fail a few frames later. */
    DOUBTED_FRAMES = 3,
};

static enum truncation follow_callers(struct walk *walk, struct unwind_trail *trail);

static bool recover(struct walk *walk, const struct place *place, uint64_t frame_address,
                    uint64_t *value)
{
    const struct registers *registers = &walk->registers;
    switch (place->kind) {
    case PLACE_SAVED: {
        uint64_t address = frame_address + (uint64_t)place->offset;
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

/* Whether the address is below the stack pointer, where the kernel copies nothing. */
static bool is_in_missing_red_zone(const struct walk *walk, uint64_t address)
{
    return walk->interrupted && address < walk->registers.values[REGISTER_SP] &&
           address < walk->snapshot->stack_address;
}

/*
 * Compilers do not retract a rule when an epilogue pops the register, so a slot below the stack
 * pointer is mostly one that was popped. The code tells if the register was saved there instead.
 */
static bool was_popped(const struct walk *walk, struct code_frame frame, const struct place *place,
                       uint64_t frame_address)
{
    if (place->kind != PLACE_SAVED || place->target == REGISTER_PC ||
        !is_in_missing_red_zone(walk, frame_address + (uint64_t)place->offset))
        return false;
    const struct unwind_rule *inferred =
        rule_table_infer(&frame.module->rules, frame.address, false);
    for (size_t i = 0; i < inferred->place_count; i++)
        if (inferred->places[i].target == place->target)
            return false;
    return true;
}

static bool step_to(struct walk *walk, struct code_frame frame, const struct unwind_rule *rule,
                    uint64_t frame_address, bool changes_stack)
{
    walk->cfa = frame_address;
    struct registers caller = walk->registers;
    /* An inferred rule takes a scratch register only if the callee never writes to it. */
    if (!rule->is_inferred)
        caller.known &= host_processor->preserved_registers;
    register_write(&caller, REGISTER_SP, frame_address);
    for (const struct place *place = rule->places; place < rule->places + rule->place_count;
         place++) {
        uint64_t value;
        if (was_popped(walk, frame, place, frame_address))
            continue;
        if (place->target == REGISTER_PC && place->kind == PLACE_SAVED)
            walk->return_slot = frame_address + (uint64_t)place->offset;
        if (recover(walk, place, frame_address, &value))
            register_write(&caller, place->target, value);
        else
            caller.known &= ~REGISTER_BIT(place->target);
    }
    const register_set needed = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP);
    /* Only a leaf, such as vfork, can have its return address off the stack. */
    bool moved_outwards =
        caller.values[REGISTER_SP] + walk->interrupted > walk->registers.values[REGISTER_SP];
    if ((caller.known & needed) != needed ||
        !(moved_outwards || rule->returns_from_signal || changes_stack))
        return false;
    caller.values[REGISTER_PC] = without_signature(caller.values[REGISTER_PC]);
    walk->registers = caller;
    return true;
}

/* Whether the call before the return address that the walk has stepped to leads to `callee`. */
static enum certainty was_called_from_here(const struct walk *walk, struct code_frame callee)
{
    uint64_t pc = walk->registers.values[REGISTER_PC];
    const struct code_region *region = vector_find_range(&walk->space->regions, pc - 1);
    const struct jit_guide *jit = walk->snapshot->jit;
    if (!region)
        return jit && jit->follows_call(jit->context, pc) ? PERHAPS : CERTAINLY_NOT;
    if (!region->module || !region->module->readable)
        return PERHAPS;
    struct module *module = region->module;
    uint64_t target = host_processor->call_target(&module->file, pc - region->bias);
    /* The end of an indirect call can look like a direct one, but hardly to an address in the file.
     */
    if (!target || elf_file_at(&module->file, target).failed || module->is_preloaded)
        return PERHAPS;
    return control_flow_reaches(module->rules.control_flow, target,
                                module == callee.module ? callee.address : UINT64_MAX);
}

/* Whether the rule takes the frame's address from a word that the sample lacks, plus `addend`. */
static bool reads_missing_red_zone(const struct walk *walk, const struct place *place,
                                   uint64_t *addend)
{
    uint64_t address;
    if (place->kind != PLACE_COMPUTED || place->operation_count != 3 ||
        place->operations[1].atom != DW_OP_deref || place->operations[2].atom != DW_OP_plus_uconst)
        return false;
    *addend = place->operations[2].number;
    return expression_evaluate(place->operations, 1, walk->snapshot, &walk->registers, 0,
                               &address) &&
           is_in_missing_red_zone(walk, address);
}

/*
 * OpenSSL's SHA-2 keeps its caller's stack pointer in the red zone, and again at a varying distance
 * up its frame. So each word of the frame is tried in its place. Earlier calls leave such words
 * too, so one is believed only if it leads to a call of this very function, and if every other
 * leads to something impossible.
 */
// NOLINTNEXTLINE(misc-no-recursion): only the innermost frame can have its red zone missing
static bool find_frame_address(const struct walk *walk, struct code_frame frame,
                               const struct unwind_rule *rule, uint64_t addend, uint64_t *found)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    uint64_t sp = walk->registers.values[REGISTER_SP];
    uint64_t word;
    *found = 0;
    for (uint64_t at = sp;
         at - sp < LARGEST_REALIGNED_FRAME && snapshot_read(walk->snapshot, at, &word);
         at += WORD) {
        uint64_t candidate = word + addend;
        if (candidate <= at || candidate - sp > LARGEST_REALIGNED_FRAME || candidate == *found)
            continue;
        struct walk trial = *walk;
        trial.frames = &frames;
        trial.first_doubted = SIZE_MAX;
        frames.count = 0;
        if (!step_to(&trial, frame, rule, candidate, false))
            continue;
        enum certainty is_caller = was_called_from_here(&trial, frame);
        trial.interrupted = false;
        if (!is_caller || follow_callers(&trial, &(struct unwind_trail){0}) == TRUNCATED_NO_CALL)
            continue;
        if (*found || is_caller != CERTAINLY)
            return false;
        *found = candidate;
    }
    return *found != 0;
}

static bool needs_frame_pointer(const struct place *frame_address)
{
    return frame_address->kind == PLACE_RELATIVE
               ? frame_address->base == REGISTER_FP
               : frame_address->kind == PLACE_COMPUTED && frame_address->operation_count &&
                     frame_address->operations->atom == DW_OP_breg0 + REGISTER_FP;
}

/* Steps as if that were the frame pointer, and tells whether that leads to a call of the frame. */
static enum certainty try_frame_pointer(struct walk *trial, struct code_frame frame,
                                        const struct unwind_rule *rule, uint64_t pointer)
{
    uint64_t frame_address;
    register_write(&trial->registers, REGISTER_FP, pointer);
    return recover(trial, &rule->frame_address, 0, &frame_address) &&
                   step_to(trial, frame, rule, frame_address, false)
               ? was_called_from_here(trial, frame)
               : CERTAINLY_NOT;
}

/*
 * For a frame of varying size, each place up the stack is tried. Outer frames and the remains of
 * earlier calls can lead to a root too. So the lowest that does is believed only if there is no
 * other, or if it alone follows a direct call of this function.
 */
// NOLINTNEXTLINE(misc-no-recursion): a trial has a frame pointer, and does not come back here
static bool search_for_frame_pointer(struct walk *walk, struct code_frame frame,
                                     const struct unwind_rule *rule, uint64_t *found)
{
    AUTO_VECTOR code_frame_vector frames = {0};
    enum certainty lowest = CERTAINLY_NOT;
    uint64_t word;
    for (uint64_t at = walk->registers.values[REGISTER_SP];
         snapshot_read(walk->snapshot, at + WORD, &word); at += WORD) {
        if (!vector_find_range(&walk->space->regions, without_signature(word)))
            continue;
        struct walk trial = *walk;
        trial.frames = &frames;
        trial.first_doubted = SIZE_MAX;
        frames.count = 0;
        enum certainty is_caller = try_frame_pointer(&trial, frame, rule, at);
        trial.interrupted = false;
        if (!is_caller || (lowest == CERTAINLY && is_caller == PERHAPS) ||
            !register_read(&trial.registers, REGISTER_FP, &word))
            continue;
        enum truncation truncation = follow_callers(&trial, &(struct unwind_trail){0});
        if (truncation == TRUNCATED_PAST_COPY)
            return walk_stop(walk, truncation);
        if (truncation == TRUNCATED_NO_CALL || truncation == TRUNCATED_OTHER_STACK)
            continue;
        if (lowest)
            return false;
        lowest = is_caller;
        *found = at;
    }
    bool may_be_further =
        !walk->snapshot->ends_early && walk->snapshot->stack_size < LARGEST_ALLOCA;
    return lowest || (may_be_further && walk_stop(walk, TRUNCATED_PAST_COPY));
}

/* Of a blocked thread the kernel tells only the stack pointer and the program counter. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool find_frame_pointer(struct walk *walk, struct code_frame frame,
                               const struct unwind_rule *rule)
{
    uint64_t pointer;
    if (rule_table_frame_pointer(&frame.module->rules, frame.address + !walk->interrupted,
                                 !walk->interrupted, &pointer)) {
        struct walk trial = *walk;
        pointer += walk->registers.values[REGISTER_SP];
        if (!try_frame_pointer(&trial, frame, rule, pointer))
            return walk_stop(walk, trial.truncation);
    } else if (!search_for_frame_pointer(walk, frame, rule, &pointer)) {
        return false;
    }
    register_write(&walk->registers, REGISTER_FP, pointer);
    return true;
}

/* The frame pointer points at where the frame has saved its caller's, and the rule knows that
 * place. */
static bool find_by_frame_record(struct walk *walk, const struct unwind_rule *rule,
                                 uint64_t *frame_address)
{
    uint64_t record;
    walk->knows_only_record = false;
    for (size_t i = 0; i < rule->place_count; i++) {
        if (rule->places[i].target == REGISTER_FP && rule->places[i].kind == PLACE_SAVED &&
            register_read(&walk->registers, REGISTER_FP, &record)) {
            *frame_address = record - (uint64_t)rule->places[i].offset;
            return true;
        }
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool step_native(struct walk *walk, struct code_frame frame, const struct unwind_rule *rule,
                        bool changes_stack)
{
    uint64_t frame_address, addend;
    if (walk->on_chain)
        return false;
    bool lacks_frame_pointer =
        !((walk->snapshot->registers.known | walk->registers.known) >> REGISTER_FP & 1);
    if (lacks_frame_pointer && needs_frame_pointer(&rule->frame_address) &&
        !find_frame_pointer(walk, frame, rule))
        return false;
    bool has_address = walk->knows_only_record ? find_by_frame_record(walk, rule, &frame_address)
                       : reads_missing_red_zone(walk, &rule->frame_address, &addend)
                           ? find_frame_address(walk, frame, rule, addend, &frame_address)
                           : recover(walk, &rule->frame_address, 0, &frame_address);
    if (!has_address || !step_to(walk, frame, rule, frame_address, changes_stack))
        return false;
    if (rule->is_inferred && !was_called_from_here(walk, frame))
        return walk_stop(walk, TRUNCATED_NO_RULE);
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
        walk->registers.values[REGISTER_SP] += CALL_PUSH_SIZE;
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
    struct iovec to = {.iov_base = pc, .iov_len = WORD};
    struct iovec from = {.iov_base =
                             (void *)(region->bias + frame.module->return_addresses + index * WORD),
                         .iov_len = WORD};
    return process_vm_readv(walk->snapshot->pid, &to, 1, &from, 1, 0) == WORD;
}

static bool step(struct walk *walk, const struct module *module, const struct unwind_rule *rule)
{
    walk->truncation = TRUNCATED_LOST_REGISTER;
    enum link_finding link =
        HAS_LINK_REGISTER && lacks_link(walk, rule) ? find_link(walk, rule) : LINK_FOUND;
    if (link != LINK_FOUND)
        return link == LINK_PASSED;
    if (rule->kind != RULE_NATIVE)
        return step_go(walk, rule);
    /* dwell's code is built without frame pointers, but for the function that changes stacks. */
    bool changes_stack =
        module->return_stubs && rule->frame_address.base == REGISTER_FP && walk_enter_mirror(walk);
    return step_native(walk, vector_last(walk->frames), rule, changes_stack);
}

static const struct unwind_rule *best_rule(const struct walk *walk, struct code_frame frame,
                                           const struct unwind_rule *by_table)
{
    bool is_doubted = walk->frames->count >= walk->first_doubted && by_table->kind == RULE_NATIVE &&
                      !by_table->returns_from_signal && !frame.module->is_preloaded;
    if (!by_table->lacks_table && !is_doubted)
        return by_table;
    struct rule_table *rules = &frame.module->rules;
    size_t tried_before = rules->inferred_rules.count;
    const struct unwind_rule *inferred =
        rule_table_infer(rules, frame.address + !walk->interrupted, !walk->interrupted);
    if (rules->inferred_rules.count != tried_before)
        DEBUG_LOG(DEBUG_UNWIND, "%s+0x%" PRIx64 ": %s, and its instructions %s", frame.module->path,
                  frame.address,
                  by_table->lacks_table ? "it has no unwind table" : "its table may be wrong",
                  inferred->kind == RULE_NATIVE ? "give the frame" : "do not give the frame");
    return inferred->kind == RULE_NATIVE ? inferred : by_table;
}

/* Adds the frame at the walk's registers. STACK_IS_WHOLE, with no rule, if that is a stub's. */
static enum truncation add_frame(struct walk *walk, const struct code_region *region,
                                 const struct unwind_rule **rule)
{
    uint64_t address = walk->registers.values[REGISTER_PC] - !walk->interrupted;
    struct code_frame frame = {.module = region->module, .address = address - region->bias};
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
    *rule = best_rule(walk, frame, *rule);
    /* A signal's trampoline is entered at its first byte, with no call before it. */
    frame.address += (*rule)->returns_from_signal && !walk->interrupted;
    vector_push(walk->frames, frame);
    return (*rule)->kind == RULE_NONE ? TRUNCATED_NO_RULE : STACK_IS_WHOLE;
}

/* Adds the frame at the walk's registers, if that is in generated code. */
static bool add_generated_frame(struct walk *walk, const struct code_region *region,
                                struct jit_rule *rule)
{
    const struct jit_guide *guide = walk->snapshot->jit;
    uint64_t pc = walk->registers.values[REGISTER_PC];
    struct code_frame frame = {0};
    if (!guide)
        return false;
    if (region && region->module && region->module->readable) {
        frame = (struct code_frame){region->module, pc - !walk->interrupted - region->bias};
        if (frame.module != guide->engine ||
            !rule_table_get(&frame.module->rules, frame.address)->lacks_table)
            return false;
    } else if (region && region->module && region->module->origin != FILE_NOT_ELF) {
        return false;
    }
    if (!guide->describe(guide->context, pc, !walk->interrupted, &frame, rule))
        return false;
    vector_push(walk->frames, frame);
    return true;
}

static enum truncation follow_callers(struct walk *walk, struct unwind_trail *trail)
{
    const struct code_region *region = NULL;
    for (bool is_leaf = true; walk->frames->count < MAX_UNWOUND_FRAMES; is_leaf = false) {
        const uint64_t *values = walk->registers.values;
        uint64_t address = values[REGISTER_PC] - !walk->interrupted;
        if (!region || address < region->start || address >= region->end)
            region = vector_find_range(&walk->space->regions, address);
        const struct unwind_rule *rule = NULL;
        struct jit_rule jit_rule;
        if (!add_generated_frame(walk, region, &jit_rule)) {
            if (!region || !region->module) {
                if (region || is_leaf)
                    vector_push(walk->frames, {.module = NULL, .address = 0});
                return region || is_leaf ? TRUNCATED_NO_FILE : TRUNCATED_NO_CALL;
            }
            enum truncation truncation = add_frame(walk, region, &rule);
            if (truncation)
                return truncation;
            if (!rule)
                continue;
        }
        trail->last = (struct frame_extent){.sp = values[REGISTER_SP], .pc = values[REGISTER_PC]};
        walk->cfa = walk->return_slot = 0;
        bool is_outermost = rule && rule->kind == RULE_OUTERMOST;
        size_t index = walk->frames->count - 1;
        uint64_t stand_in = walk->stand_in_address;
        walk->stand_in_address = 0;
        bool goes_on =
            !is_outermost && (rule ? step(walk, region->module, rule) : step_jit(walk, jit_rule));
        if (stand_in)
            walk->frames->items[index].address = stand_in;
        trail->last.cfa = walk->cfa;
        trail->last.return_slot = walk->return_slot;
        while (trail->keeps_extents && trail->extents.count < walk->frames->count)
            vector_push(&trail->extents, trail->last);
        if (!goes_on)
            return is_outermost ? STACK_IS_WHOLE : walk->truncation;
        walk->interrupted = rule && rule->interrupts_caller;
    }
    return TRUNCATED_TOO_DEEP;
}

static enum truncation walk_from(struct walk walk, struct unwind_trail *trail)
{
    enum truncation truncation = follow_callers(&walk, trail);
    trail->registers = walk.registers;
    trail->interrupted = walk.interrupted;
    trail->mirror = walk.mirror;
    return truncation;
}

static bool may_be_wrong_table(enum truncation truncation)
{
    return truncation == TRUNCATED_NO_CALL || truncation == TRUNCATED_LOST_REGISTER ||
           truncation == TRUNCATED_OTHER_STACK;
}

static enum truncation walk_with_second_try(const struct address_space *space,
                                            const struct snapshot *snapshot,
                                            code_frame_vector *frames, struct unwind_trail *trail)
{
    struct walk start = {.space = space,
                         .snapshot = snapshot,
                         .frames = frames,
                         .registers = snapshot->registers,
                         .interrupted = !snapshot->is_at_call,
                         .mirror = trail->mirror,
                         .first_doubted = SIZE_MAX};
    size_t earlier_frames = frames->count;
    size_t earlier_extents = trail->extents.count;
    enum truncation truncation = walk_from(start, trail);
    if (!may_be_wrong_table(truncation))
        return truncation;

    /* Tables for assembly are written by hand, and some leave out what it does to the stack. */
    size_t doubted = LESSER(frames->count - earlier_frames, (size_t)DOUBTED_FRAMES);
    code_frame_vector second_frames = {0};
    struct walk second = start;
    second.frames = &second_frames;
    second.first_doubted = frames->count - earlier_frames - doubted;
    bool is_mended = follow_callers(&second, &(struct unwind_trail){0}) == STACK_IS_WHOLE;
    vector_free(&second_frames);
    if (!is_mended)
        return truncation;
    start.first_doubted = frames->count - doubted;
    frames->count = earlier_frames;
    trail->extents.count = earlier_extents;
    return walk_from(start, trail);
}

static void log_truncation(const struct snapshot *snapshot, const code_frame_vector *frames,
                           const struct registers *registers, enum truncation truncation)
{
    struct code_frame last = frames->count ? vector_last(frames) : (struct code_frame){0};
    AUTO_FREE char *place = last.module
                                ? format_string("%s+0x%" PRIx64, last.module->path, last.address)
                                : copy_string("no file");
    debug_log(DEBUG_UNWIND,
              "process %d: stopped after %zu frame(s) in %s (pc 0x%" PRIx64 ", sp 0x%" PRIx64
              ", %zu bytes copied from 0x%" PRIx64 "): %s, as %s",
              snapshot->pid, frames->count, place, registers->values[REGISTER_PC],
              registers->values[REGISTER_SP], snapshot->stack_size, snapshot->stack_address,
              truncation_texts[truncation].tag, truncation_texts[truncation].reason);
}

enum truncation unwind_with_trail(const struct address_space *space,
                                  const struct snapshot *snapshot, code_frame_vector *frames,
                                  struct unwind_trail *trail)
{
    enum truncation truncation = walk_with_second_try(space, snapshot, frames, trail);
    trail->is_truncated = truncation != STACK_IS_WHOLE;
    if (truncation && debug_is_on(DEBUG_UNWIND))
        log_truncation(snapshot, frames, &trail->registers, truncation);
    return truncation;
}

enum truncation unwind(const struct address_space *space, const struct snapshot *snapshot,
                       code_frame_vector *frames)
{
    return unwind_with_trail(space, snapshot, frames, &(struct unwind_trail){0});
}
