/*
 * Writes Go's probes: see probes.h. Each takes the place of one instruction.
 *
 *   str x30, [sp, #-32]!      past the word below the stack pointer, which is the caller's
 *   x30 = the probe; blr x30
 *   adr xzr, site
 *   ldr x30, [sp], #32
 *   the displaced instruction; b back
 *
 * A fault in a thunk would lose the function from the panic's traceback, as the runtime does not
 * know the address. So before an instruction that uses a pointer, the thunk looks for nil itself,
 * and then does what the runtime's signal handler would have.
 */
#include <signal.h>

#include "patch/emit_aarch64.h"
#include "patch/go/probes.h"

#define SAVE_LINK 0xf81e0ffeU
#define CALL_BY_LINK 0xd63f03c0U
#define RESTORE_LINK 0xf84207feU
#define BRANCH_IF_LOWER_OR_SAME 0x54000009U

enum {
    PROBE_FRAME_SIZE = 32,
    LONGEST_STACK_CHECK = 8 * INSTRUCTION_SIZE,
    FAKED_CALL_FRAME = 16,
};

struct body {
    const struct go_program *program;
    const struct go_table *table;
    const struct go_function *function;
    uint64_t end;
    uint64_t entry; /* where the probe goes */
    u64_vector exits;
};

static uint32_t word_at(const struct body *body, uint64_t address)
{
    return a64_at(body->table->file, address);
}

/* ldr with a register for its offset, from a table of cases. */
static bool jumps_by_table(const struct body *body, uint64_t address)
{
    uint32_t before = word_at(body, address - INSTRUCTION_SIZE);
    return (before & 0xffe00c00) == 0xf8600800 &&
           a64_first_register(before) == a64_base_register(word_at(body, address));
}

/* The assembler puts constants among the code. */
static void note_literal(struct map *literals, uint32_t load, uint64_t address)
{
    uint64_t size = a64_bits(load, 26, 1) ? 4U << (load >> 30) : 4U << (load >> 30 == 1);
    for (uint64_t offset = 0; offset < size; offset += INSTRUCTION_SIZE)
        map_insert(literals, a64_literal_address(load, address) + offset);
}

static const char *find_exits(struct body *body)
{
    const struct go_function *function = body->function;
    CLEANUP(map_deinit) struct map literals = {0};
    for (uint64_t at = function->entry; at < body->end; at += INSTRUCTION_SIZE) {
        uint32_t word = map_find(&literals, at) ? 0 : word_at(body, at);
        enum a64_flow flow = a64_flow_of(word);
        bool stays = a64_target(word, at) - function->entry < function->end - function->entry;
        if (a64_loads_literal(word))
            note_literal(&literals, word, at);
        if (flow == A64_BRANCHES && !stays)
            return "it branches into another function";
        if (flow != A64_RETURNS && (flow != A64_JUMPS || stays) &&
            (flow != A64_JUMPS_BY_REGISTER || jumps_by_table(body, at)))
            continue;
        if (go_table_frame_size(body->table, function, at) != 0)
            return "it is left with its frame in place";
        vector_push(&body->exits, at);
    }
    return NULL;
}

static uint64_t pass_stack_check(const struct body *body)
{
    uint64_t entry = body->function->entry;
    if (!a64_loads_stack_guard(word_at(body, entry)))
        return entry;
    for (uint64_t at = entry; at - entry < LONGEST_STACK_CHECK; at += INSTRUCTION_SIZE)
        if ((word_at(body, at) & 0xff00001f) == BRANCH_IF_LOWER_OR_SAME)
            return at + INSTRUCTION_SIZE;
    return entry;
}

static bool may_fault(uint32_t word)
{
    unsigned base = a64_base_register(word);
    return a64_uses_memory(word) && !a64_loads_literal(word) && base != ENCODED_SP &&
           base != REGISTER_GOROUTINE;
}

static const char *find_entry(struct body *body)
{
    body->entry = pass_stack_check(body);
    uint32_t word = word_at(body, body->entry);
    bool has_register_offset = (word & 0x3b200c00) == 0x38200800;
    return emit_can_move(word) && word != INSTRUCTION_SYSTEM_CALL &&
                   (!may_fault(word) || (body->program->fault.handler && !has_register_offset)) &&
                   go_table_frame_size(body->table, body->function, body->entry) == 0
               ? NULL
               : "an instruction where it is entered or left cannot be moved";
}

static uint32_t move_constant(unsigned number, uint64_t value)
{
    return (int64_t)value < 0 ? 0x92800000 | (uint32_t)~value << 5 | number /* movn */
                              : 0xd2800000 | (uint32_t)value << 5 | number; /* movz */
}

static uint32_t store_in_goroutine(unsigned number, struct go_field field)
{
    uint32_t size_bits = field.size == sizeof(uint64_t) ? 0xf9000000 : 0xb9000000;
    return size_bits | (uint32_t)(field.offset / field.size) << 10 | REGISTER_GOROUTINE << 5 |
           number;
}

static void add_nil_check(const struct emitter *to, const struct go_fault *fault, uint32_t word)
{
    struct a64_access access = a64_access_of(word);
    emit_instruction(to, move_constant(FIRST_SCRATCH, access.count ? access.offset : 0));
    emit_instruction(to, 0x8b100010 | a64_base_register(word) << 5); /* add x16, base, x16 */
    emit_instruction(to, 0xd34cfe11);                                /* lsr x17, x16, #12 */
    uint32_t unless_nil = emit_instruction(to, 0xb5000011);          /* cbnz x17 */
    emit_instruction(to, store_in_goroutine(FIRST_SCRATCH, fault->address));
    emit_instruction(to, move_constant(FIRST_SCRATCH, SIGSEGV));
    emit_instruction(to, store_in_goroutine(FIRST_SCRATCH, fault->signal));
    emit_instruction(to, move_constant(FIRST_SCRATCH, SEGV_MAPERR));
    emit_instruction(to, store_in_goroutine(FIRST_SCRATCH, fault->code));
    emit_instruction(to, 0xf81f0ffe); /* str x30, [sp, #-16]! */
    const struct emitter faking = {
        .plan = to->plan, .origin = to->origin, .pushed_bytes = FAKED_CALL_FRAME};
    emit_instruction(&faking, 0xf81f83fd); /* stur x29, [sp, #-8] */
    emit_address(&faking, REGISTER_LINK, FIXUP_MODULE, to->origin);
    emit_instruction(&faking, store_in_goroutine(REGISTER_LINK, fault->pc));
    emit_jump(&faking, fault->handler);
    emit_aim(to->plan, unless_nil, emit_position(to->plan));
}

static void add_probe(struct plan_builder *plan, uint64_t origin, uint32_t site)
{
    const struct emitter outside = {.plan = plan, .origin = origin};
    const struct emitter inside = {
        .plan = plan, .origin = origin, .pushed_bytes = PROBE_FRAME_SIZE};
    emit_instruction(&outside, SAVE_LINK);
    emit_address(&inside, REGISTER_LINK, FIXUP_ENTRY_STUB, 0);
    emit_instruction(&inside, CALL_BY_LINK);
    emit_aim(plan, emit_instruction(&inside, a64_take_address(ENCODED_SP)), site);
    emit_instruction(&inside, RESTORE_LINK);
}

static void add_thunks(struct plan_builder *plan, struct body *body, const struct go_site *entry,
                       const struct go_site *exit)
{
    uint32_t group = (uint32_t)plan->patches.count;
    uint32_t entry_site = emit_site(plan, &plan->fetches.at_entry, &entry->call, sizeof *entry);
    uint32_t exit_site =
        exit ? emit_site(plan, &plan->fetches.at_return, &exit->call, sizeof *exit) : 0;
    if (!exit)
        body->exits.count = 0;
    bool enters_at_exit = body->exits.count && body->exits.items[0] == body->entry;
    for (size_t i = enters_at_exit; i <= body->exits.count; i++) {
        const struct emitter to = {.plan = plan,
                                   .origin = i ? body->exits.items[i - 1] : body->entry};
        emit_patch(&to, emit_position(plan), group);
        if (to.origin == body->entry)
            add_probe(plan, to.origin, entry_site);
        if (i)
            add_probe(plan, to.origin, exit_site);
        if (may_fault(word_at(body, to.origin)))
            add_nil_check(&to, &body->program->fault, word_at(body, to.origin));
        emit_moved(&to);
    }
}

const char *machine_go_hook(struct plan_builder *plan, struct instruction_reader *reader,
                            const struct go_program *program, const struct go_function *function,
                            const struct go_site *entry, const struct go_site *exit)
{
    (void)reader;
    struct body body = {.program = program,
                        .table = &program->table,
                        .function = function,
                        .end = go_table_code_end(&program->table, function)};
    const char *refusal = find_exits(&body) ?: find_entry(&body);
    if (!refusal)
        add_thunks(plan, &body, entry, exit);
    vector_free(&body.exits);
    return refusal;
}
