/*
 * Writes Go's probes: see probes.h. A jump takes five bytes, so several instructions may have to
 * move. body_x86_64.c chooses which. One that may fault moves too: see add_guarded.
 */
#include "patch/emit_x86_64.h"
#include "patch/go/body_x86_64.h"
#include "patch/go/probes.h"

#define CALL_THROUGH_PC "\xff\x15"
#define PROBE_MARKER "\x0f\x1f\x84\x00"
#define DROP_WORD "\x48\x8d\x64\x24\x08"

struct thunk {
    struct plan_builder *plan;
    struct go_body *body;
    VECTOR(struct pending_branch {
        uint32_t field;
        uint32_t target;
    }) branches;
    VECTOR(struct pending_address {
        uint32_t field;
        uint64_t address;
    }) addresses;
};

static bool names_stack_pointer(const struct instruction_shape *shape)
{
    return shape->first_register == ENCODED_SP && shape->is_wide && !shape->immediate_size &&
           (shape->mnemonic == ZYDIS_MNEMONIC_CMP || shape->mnemonic == ZYDIS_MNEMONIC_MOV);
}

static bool may_fault(const struct instruction_shape *shape)
{
    switch (shape->mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_NOP:
        return false;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
    case ZYDIS_MNEMONIC_MOVSB:
    case ZYDIS_MNEMONIC_MOVSQ:
    case ZYDIS_MNEMONIC_STOSB:
    case ZYDIS_MNEMONIC_STOSQ:
        return shape->base != ENCODED_SP;
    default:
        return shape->flow == FLOW_ON && shape->base != NO_REGISTER && shape->base != ENCODED_SP &&
               !names_stack_pointer(shape);
    }
}

static bool can_move(const struct instruction_facts *facts)
{
    ZydisMnemonic mnemonic = facts->shape.mnemonic;
    bool uses_stack = mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP;
    return mnemonic == ZYDIS_MNEMONIC_INT3 ||
           (emit_can_move(facts) && mnemonic != ZYDIS_MNEMONIC_SYSCALL &&
            !(uses_stack && may_fault(&facts->shape)));
}

/* Tells the unwinder that here a thread is as it would be at `origin`, but for what it pushed. */
static void note_step(struct plan_builder *plan, uint32_t offset, uint64_t origin,
                      uint32_t pushed_bytes)
{
    vector_push(&plan->steps, {.offset = offset, .pushed_bytes = pushed_bytes, .origin = origin});
}

static void add_probe(struct plan_builder *plan, uint32_t site, uint64_t origin)
{
    note_step(plan, emit_position(plan), origin, 0);
    emit_aim(plan, emit_with_field(plan, TEXT(CALL_THROUGH_PC)), 0);
    note_step(plan, emit_position(plan), origin, 0);
    emit_aim(plan, emit_with_field(plan, TEXT(PROBE_MARKER)), site);
}

/*
 * Moves an instruction that may fault, such as on a nil pointer. When the faulting pc is unknown to
 * the runtime, it takes the word on top of the stack for the place of the panic. So the thunk
 * pushes the instruction's original address first, and the traceback is unchanged.
 */
static void add_guarded(struct thunk *thunk, const struct go_instruction *instruction)
{
    vector_push(&thunk->addresses, {.field = emit_with_field(thunk->plan, TEXT(PUSH_FROM_PC)),
                                    .address = instruction->start});
    note_step(thunk->plan, emit_position(thunk->plan), instruction->start, sizeof(uint64_t));
    emit_moved(thunk->plan, &instruction->facts);
    note_step(thunk->plan, emit_position(thunk->plan), instruction->start, sizeof(uint64_t));
    buffer_add_text(&thunk->plan->thunks, TEXT(DROP_WORD));
}

static void add_instruction(struct thunk *thunk, const struct go_instruction *instruction)
{
    const struct go_instruction *target = instruction->target == NO_INSTRUCTION
                                              ? NULL
                                              : &thunk->body->code.items[instruction->target];
    uint32_t start = emit_position(thunk->plan);
    note_step(thunk->plan, start, instruction->start, 0);
    if (target && target->is_moved && !target->is_preemption_point && instruction->target)
        vector_push(&thunk->branches, {.field = emit_branch(thunk->plan, &instruction->facts),
                                       .target = instruction->target});
    else if (may_fault(&instruction->facts.shape))
        add_guarded(thunk, instruction);
    else
        emit_moved(thunk->plan, &instruction->facts);
    /* A call has become a push of its return address and a jump. */
    if (instruction->facts.shape.flow == FLOW_CALL)
        note_step(thunk->plan, start + (uint32_t)(sizeof PUSH_FROM_PC - 1 + sizeof(uint32_t)),
                  instruction->start, sizeof(uint64_t));
}

static uint32_t add_site(struct plan_builder *plan, const struct go_site *site)
{
    if (!site)
        return 0;
    emit_site(plan,
              site->call.role == ROLE_GO_RETURN ? &plan->fetches.at_return
                                                : &plan->fetches.at_entry,
              &site->call, sizeof *site);
    return emit_position(plan) - (uint32_t)sizeof *site;
}

static void add_code(struct thunk *thunk, uint32_t entry_site, uint32_t exit_site)
{
    struct plan_builder *plan = thunk->plan;
    const struct go_body *body = thunk->body;
    vector_each (instruction, &body->code) {
        uint32_t index = (uint32_t)(instruction - body->code.items);
        if (!instruction->is_moved)
            continue;
        instruction->thunk_position = emit_position(plan);
        if (entry_site && !index && body->stack_check == NO_INSTRUCTION)
            add_probe(plan, entry_site, instruction->start);
        if (exit_site && instruction->is_exit)
            add_probe(plan, exit_site, instruction->start);
        add_instruction(thunk, instruction);
        if (entry_site && index == body->stack_check)
            add_probe(plan, entry_site, instruction->start);
        if (go_instruction_goes_on(instruction) &&
            (index + 1 == body->code.count || !instruction[1].is_moved ||
             instruction[1].is_preemption_point)) {
            note_step(plan, emit_position(plan), instruction->facts.end, 0);
            emit_jump(plan, instruction->facts.end);
        }
    }
    vector_each (branch, &thunk->branches)
        emit_aim(plan, branch->field, body->code.items[branch->target].thunk_position);
    vector_each (pushed, &thunk->addresses) {
        emit_aim(plan, pushed->field, emit_position(plan));
        emit_word(plan, FIXUP_MODULE, pushed->address);
    }
}

static void add_patches(struct plan_builder *plan, const struct go_body *body)
{
    uint32_t group = (uint32_t)plan->patches.count;
    vector_each (instruction, &body->code) {
        if (!instruction->is_moved)
            continue;
        if (!go_body_is_entered(body, instruction)) {
            vector_push(
                &plan->interiors,
                {.start = instruction->start, .end = instruction->facts.end, .group = group});
            continue;
        }
        struct plan_patch patch = {
            .jump = instruction->start, .thunk = instruction->thunk_position, .group = group};
        struct cursor code = elf_file_at(plan->file, patch.jump);
        cursor_copy(&code, patch.expected, JUMP_SIZE);
        vector_push(&plan->patches, patch);
    }
}

static const char *choose_moves(struct go_body *body, bool has_entry, bool has_exit)
{
    body->code.items[body->stack_check == NO_INSTRUCTION ? 0 : body->stack_check].is_moved =
        has_entry;
    vector_each (instruction, &body->code)
        instruction->is_moved |= has_exit && instruction->is_exit;
    const char *refusal = go_body_make_room(body);
    vector_each (instruction, &body->code)
        if (!refusal && instruction->is_moved && !can_move(&instruction->facts))
            refusal = "an instruction where it is entered or left cannot be moved";
    return refusal;
}

const char *machine_go_hook(struct plan_builder *plan, struct instruction_reader *reader,
                            const struct go_program *program, const struct go_function *function,
                            const struct go_site *entry, const struct go_site *exit)
{
    struct go_body body = {.table = &program->table, .function = function};
    const char *refusal = go_body_read(&body, reader) ?: choose_moves(&body, entry, exit);
    if (refusal) {
        vector_free(&body.code);
        body.preempts_loops_at_end = true;
        refusal = go_body_read(&body, reader) ?: choose_moves(&body, entry, exit);
    }
    if (!refusal) {
        struct thunk thunk = {.plan = plan, .body = &body};
        uint32_t entry_site = add_site(plan, entry);
        add_code(&thunk, entry_site, add_site(plan, exit));
        add_patches(plan, &body);
        vector_free(&thunk.branches);
        vector_free(&thunk.addresses);
    }
    vector_free(&body.code);
    return refusal;
}
