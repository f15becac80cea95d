#include "patch/emit_aarch64.h"

#define LOAD_LITERAL 0x58000000U
#define JUMP_BY_REGISTER 0xd61f0000U
#define CALL_BY_REGISTER 0xd63f0000U

static uint32_t jump_by(uint32_t distance)
{
    return add_to_distance(0, distance);
}

uint32_t emit_site(struct plan_builder *plan, const struct fetch_list *fetches,
                   const struct call_site *site, size_t size)
{
    _Static_assert(sizeof *fetches % INSTRUCTION_SIZE == 0, "code stays aligned");
    buffer_add(&plan->thunks, fetches, site->flags & SITE_HAS_FETCHES ? sizeof *fetches : 0);
    buffer_add(&plan->thunks, site, size);
    return emit_position(plan) - (uint32_t)size;
}

uint32_t emit_instruction(const struct emitter *to, uint32_t word)
{
    uint32_t position = emit_position(to->plan);
    vector_push(&to->plan->steps,
                {.offset = position, .pushed_bytes = to->pushed_bytes, .origin = to->origin});
    buffer_add(&to->plan->thunks, &word, sizeof word);
    return position;
}

void emit_aim(struct plan_builder *plan, uint32_t position, uint32_t target)
{
    uint32_t word;
    memcpy(&word, plan->thunks.items + position, sizeof word);
    uint32_t field = a64_tests_bit(word) ? 0x0007ffe0 : 0x00ffffe0;
    word = (word & ~field) | ((target - position) / INSTRUCTION_SIZE << 5 & field);
    memcpy(plan->thunks.items + position, &word, sizeof word);
}

/* The literal follows the instruction after the load, which must not go on. */
static void load_and_leave(const struct emitter *to, unsigned number, uint32_t leaving,
                           enum fixup_kind kind, uint64_t value)
{
    uint32_t load = emit_instruction(to, LOAD_LITERAL | number);
    emit_instruction(to, leaving);
    emit_aim(to->plan, load, emit_position(to->plan));
    emit_word(to->plan, kind, value);
}

void emit_address(const struct emitter *to, unsigned number, enum fixup_kind kind, uint64_t value)
{
    load_and_leave(to, number, jump_by(INSTRUCTION_SIZE + sizeof value), kind, value);
}

void emit_far_jump(const struct emitter *to, enum fixup_kind kind, uint64_t value)
{
    load_and_leave(to, FIRST_SCRATCH, JUMP_BY_REGISTER | FIRST_SCRATCH << 5, kind, value);
}

void emit_jump(const struct emitter *to, uint64_t target)
{
    uint32_t position = emit_position(to->plan);
    vector_push(&to->plan->fixups, {.offset = position, .kind = FIXUP_DISTANCE});
    emit_instruction(to, add_to_distance(0, target - position));
}

bool emit_can_move(uint32_t word)
{
    enum a64_flow flow = a64_flow_of(word);
    if (a64_loads_literal(word))
        return word >> 30 != 3; /* a prefetch */
    if (flow == A64_CALLS_BY_REGISTER)
        return (word & ~0x3e0U) == CALL_BY_REGISTER && a64_base_register(word) != REGISTER_LINK;
    return flow != A64_TRAPS;
}

void emit_moved(const struct emitter *to)
{
    uint32_t word = a64_at(to->plan->file, to->origin);
    enum a64_flow flow = a64_flow_of(word);
    unsigned first = a64_first_register(word);
    const struct emitter after = {.plan = to->plan, .origin = to->origin + INSTRUCTION_SIZE};
    /* A call keeps the return address that it had, which unwinding needs. */
    if (flow == A64_CALLS || flow == A64_CALLS_BY_REGISTER)
        emit_address(to, REGISTER_LINK, FIXUP_MODULE, after.origin);
    if (flow == A64_BRANCHES) {
        uint32_t branch = emit_instruction(to, word);
        emit_jump(&after, after.origin);
        emit_aim(to->plan, branch, emit_position(to->plan));
    }
    if (a64_target(word, to->origin) || flow == A64_CALLS || flow == A64_JUMPS) {
        emit_jump(to, a64_target(word, to->origin));
    } else if (flow == A64_CALLS_BY_REGISTER) {
        emit_instruction(to, JUMP_BY_REGISTER | a64_base_register(word) << 5);
    } else if (a64_takes_address(word)) {
        emit_address(to, first, FIXUP_MODULE, a64_taken_address(word, to->origin));
    } else if (a64_loads_literal(word)) {
        /* ldr w, ldr x, ldrsw; ldr s, ldr d, ldr q */
        static const uint32_t loads[2][3] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                             {0xbd400000, 0xfd400000, 0x3dc00000}};
        emit_address(to, FIRST_SCRATCH, FIXUP_MODULE, a64_literal_address(word, to->origin));
        emit_instruction(to, loads[a64_bits(word, 26, 1)][word >> 30] | FIRST_SCRATCH << 5 | first);
    } else {
        emit_instruction(to, word);
    }
    if (flow == A64_GOES_ON)
        emit_jump(&after, after.origin);
}

void emit_patch(const struct emitter *to, uint32_t position, uint32_t group)
{
    struct plan_patch patch = {.jump = to->origin, .thunk = position, .group = group};
    struct cursor code = elf_file_at(to->plan->file, patch.jump);
    cursor_copy(&code, patch.expected, JUMP_SIZE);
    vector_push(&to->plan->patches, patch);
}
