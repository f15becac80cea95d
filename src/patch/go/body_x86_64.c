#include "patch/go/body_x86_64.h"

enum {
    LONGEST_STACK_CHECK = 8, /* in instructions */
    TABLE_SEARCH = 8,
};

static uint32_t index_at(const struct go_body *body, uint64_t address)
{
    size_t after = vector_upper_bound(&body->code, start, address);
    return after && body->code.items[after - 1].start == address ? (uint32_t)after - 1
                                                                 : NO_INSTRUCTION;
}

static bool pin(struct go_body *body, uint64_t address)
{
    uint32_t index = index_at(body, address);
    if (index != NO_INSTRUCTION)
        body->code.items[index].is_pinned = true;
    return index != NO_INSTRUCTION;
}

static bool has_no_frame(const struct go_body *body, const struct go_instruction *instruction)
{
    return go_table_frame_size(body->table, body->function, instruction->start) == 0;
}

/* Its table is at an address that the function takes, though perhaps long before. */
static bool pin_cases(struct go_body *body, const struct go_instruction *jump)
{
    bool found = false;
    vector_each (taker, &body->code) {
        const struct instruction_shape *shape = &taker->facts.shape;
        if (shape->mnemonic != ZYDIS_MNEMONIC_LEA || !shape->is_pc_relative ||
            shape->first_register != jump->facts.shape.base ||
            (found && (taker > jump || jump - taker > TABLE_SEARCH)))
            continue;
        for (uint64_t entry = taker->facts.target;
             pin(body, elf_file_pointer_at(body->table->file, entry)); entry += sizeof entry)
            found = true;
    }
    return found;
}

static bool leads_straight_out(const struct go_body *body, const struct go_instruction *at)
{
    while (at < &vector_last(&body->code) && at->facts.shape.flow == FLOW_ON)
        at++;
    return at->facts.shape.flow == FLOW_STOP || at->facts.shape.flow == FLOW_CALL;
}

static const char *link_branch(struct go_body *body, struct go_instruction *branch)
{
    const struct instruction_facts *facts = &branch->facts;
    if (!facts->shape.has_target && facts->shape.scale == sizeof(uint64_t))
        return pin_cases(body, branch) ? NULL : "its table of jumps was not found";
    if (!facts->shape.has_target || facts->target < body->function->entry ||
        facts->target >= body->function->end) {
        branch->is_exit = true;
        return facts->shape.flow == FLOW_JUMP ? NULL : "it branches into another function";
    }
    branch->target = index_at(body, facts->target);
    if (branch->target == NO_INSTRUCTION)
        return "it jumps into the middle of an instruction";
    struct go_instruction *target = &body->code.items[branch->target];
    branch->next_source = target->first_source;
    target->first_source = (uint32_t)(branch - body->code.items);
    /* A loop has to pass through the function itself, where the runtime can preempt it. */
    struct go_instruction *point = body->preempts_loops_at_end ? branch : target;
    if (target <= branch && branch->target && !leads_straight_out(body, target))
        point->is_preemption_point = point->is_pinned = true;
    return NULL;
}

/* As the code does that has the stack grown. */
static bool calls_and_starts_again(const struct go_body *body, const struct go_instruction *at)
{
    bool has_called = false;
    for (; at < &vector_last(&body->code) &&
           (at->facts.shape.flow == FLOW_ON || at->facts.shape.flow == FLOW_CALL);
         at++)
        has_called |= at->facts.shape.flow == FLOW_CALL;
    return has_called && at->facts.shape.flow == FLOW_JUMP && at->target == 0;
}

static uint32_t find_stack_check(const struct go_body *body)
{
    for (uint32_t i = 1; i < LESSER(body->code.count, LONGEST_STACK_CHECK); i++) {
        const struct go_instruction *branch = &body->code.items[i];
        if (branch->facts.shape.mnemonic == ZYDIS_MNEMONIC_JBE &&
            branch->target != NO_INSTRUCTION && has_no_frame(body, branch) &&
            calls_and_starts_again(body, &body->code.items[branch->target]))
            return i;
    }
    return NO_INSTRUCTION;
}

const char *go_body_read(struct go_body *body, struct instruction_reader *reader)
{
    const struct go_function *function = body->function;
    uint64_t end = go_table_code_end(body->table, function);
    struct cursor bytes = elf_file_at(body->table->file, function->entry);
    if (function->end <= function->entry || cursor_left(&bytes) < end - function->entry)
        return "its code is not in the file";
    for (uint64_t at = function->entry; at < end; at = vector_last(&body->code).facts.end) {
        struct go_instruction next = {.start = at, NO_INSTRUCTION, NO_INSTRUCTION, NO_INSTRUCTION};
        if (!instruction_read(reader, cursor_from(bytes, at - function->entry), at, &next.facts))
            return "it holds something other than instructions";
        next.is_pinned =
            !body->code.count || vector_last(&body->code).facts.shape.flow == FLOW_CALL;
        next.is_exit = next.facts.shape.mnemonic == ZYDIS_MNEMONIC_RET;
        vector_push(&body->code, next);
    }
    if (!body->code.count)
        return "it has no instructions";
    pin(body, function->entry + function->defer_return);
    vector_each (instruction, &body->code) {
        enum flow flow = instruction->facts.shape.flow;
        const char *refusal =
            flow == FLOW_BRANCH || flow == FLOW_JUMP ? link_branch(body, instruction) : NULL;
        if (refusal)
            return refusal;
        if (instruction->is_exit && !has_no_frame(body, instruction))
            return "it is left with its frame in place";
    }
    body->stack_check = find_stack_check(body);
    return NULL;
}

static bool has_staying_source(const struct go_body *body, const struct go_instruction *instruction)
{
    for (uint32_t i = instruction->first_source; i != NO_INSTRUCTION;
         i = body->code.items[i].next_source)
        if (!body->code.items[i].is_moved)
            return true;
    return false;
}

bool go_body_is_entered(const struct go_body *body, const struct go_instruction *instruction)
{
    return instruction->is_pinned || has_staying_source(body, instruction) ||
           (!instruction[-1].is_moved && go_instruction_goes_on(instruction - 1));
}

static void move_sources(struct go_body *body, const struct go_instruction *instruction)
{
    for (uint32_t i = instruction->first_source; i != NO_INSTRUCTION;
         i = body->code.items[i].next_source)
        body->code.items[i].is_moved = true;
}

enum progress {
    HAS_ROOM,
    MOVED_MORE,
    IS_STUCK
};

/* For an instruction that is moved and entered. */
static enum progress widen(struct go_body *body, struct go_instruction *first)
{
    bool is_blocked = first->start + JUMP_SIZE > body->function->end;
    bool has_label = false;
    bool is_ready = true;
    struct go_instruction *end = first + 1;
    for (; end <= &vector_last(&body->code) && end->start < first->start + JUMP_SIZE; end++) {
        is_blocked |= end->is_pinned;
        has_label |= end->first_source != NO_INSTRUCTION;
        is_ready &= end->is_moved && !has_staying_source(body, end);
    }
    if (is_ready && !is_blocked)
        return HAS_ROOM;
    bool can_begin_sooner = !first->is_pinned && !has_staying_source(body, first);
    if (!is_blocked && !(has_label && can_begin_sooner)) {
        for (struct go_instruction *next = first + 1; next < end; next++) {
            next->is_moved = true;
            move_sources(body, next);
        }
        return MOVED_MORE;
    }
    if (first->is_pinned)
        return IS_STUCK;
    move_sources(body, first);
    first[-1].is_moved |= go_instruction_goes_on(first - 1);
    return MOVED_MORE;
}

const char *go_body_make_room(struct go_body *body)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = body->code.count; i--;) {
            struct go_instruction *instruction = &body->code.items[i];
            if (!instruction->is_moved || !go_body_is_entered(body, instruction))
                continue;
            enum progress progress = widen(body, instruction);
            if (progress == IS_STUCK)
                return "there is no room for a jump where it is entered or left";
            has_changed |= progress == MOVED_MORE;
        }
    }
    return NULL;
}
