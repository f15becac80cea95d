/*
 *   site
 *   cmp %fs:floor, %rsp; jae hook
 *   code:  the displaced instructions; jmp back
 *   hook:  push $code; jmp entry_stub
 */
#include "patch/machine.h"

#define BRANCH_TARGET_MARKER "\xf3\x0f\x1e\xfa"
#define PUSH_FROM_PC "\xff\x35"
#define JUMP_THROUGH_PC "\xff\x25"

enum {
    THUNK_ALIGNMENT = 16,
    FIRST_COUNTED_BRANCH = 0xe0, /* loop and jrcxz, which have no long form */
    LAST_COUNTED_BRANCH = 0xe3,
    NEAR_CALL = 2,
    MODRM_OPERATION = 0x38,
    MODRM_JUMP = 0x20,
};

struct displacement {
    uint64_t entry;
    size_t count;
    struct instruction_facts instructions[JUMP_SIZE];
};

static bool can_move(const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    if (shape->mnemonic == ZYDIS_MNEMONIC_XBEGIN || shape->mnemonic == ZYDIS_MNEMONIC_INT3 ||
        (facts->shape.is_pc_relative && shape->has_short_address))
        return false;
    return facts->shape.flow != FLOW_CALL || facts->shape.has_target ||
           (shape->first_register == NEAR_CALL && shape->base != ENCODED_SP &&
            shape->second_register != ENCODED_SP);
}

static bool is_free_padding(const struct code_survey *survey, uint64_t start, uint64_t end)
{
    for (; start < end; start++)
        if (code_marks_at(survey, start) != MARK_PADDING)
            return false;
    return true;
}

/* Finds the instructions under the first `size` bytes, or says why those must stay. */
static const char *displace(const struct code_survey *survey, const struct code_function *function,
                            size_t size, struct displacement *moved)
{
    bool has_marker = text_starts_with(cursor_text(elf_file_at(survey->file, function->start)),
                                       BRANCH_TARGET_MARKER);
    moved->entry = function->start + (has_marker ? strlen(BRANCH_TARGET_MARKER) : 0);
    moved->count = 0;
    uint64_t end = moved->entry + size;
    for (uint64_t at = moved->entry + 1; at < LESSER(end, function->end); at++)
        if (code_marks_at(survey, at) & MARK_TARGET)
            return "a jump or a return leads into its first bytes";
    for (uint64_t at = moved->entry; at < end && !is_free_padding(survey, at, end);) {
        struct instruction_facts *facts = &moved->instructions[moved->count++];
        if (at >= function->end)
            return "it is too short, with no padding to use";
        if (!instruction_read(survey->reader, elf_file_at(survey->file, at), at, facts) ||
            !can_move(facts))
            return "its first instructions cannot be moved";
        at = facts->end;
    }
    return moved->count ? NULL : "it has no instructions";
}

/* Padding that a short jump from the entry reaches, or 0. */
static uint64_t find_cave(const struct code_survey *survey, uint64_t entry)
{
    uint64_t from = entry + SHORT_JUMP_SIZE;
    for (uint64_t at = from - LESSER(from, -INT8_MIN); at <= from + INT8_MAX; at++)
        if ((at >= from || at + JUMP_SIZE <= entry) && is_free_padding(survey, at, at + JUMP_SIZE))
            return at;
    return 0;
}

static void take_bytes(struct code_survey *survey, uint64_t start, size_t size, uint8_t *expected)
{
    struct cursor code = elf_file_at(survey->file, start);
    cursor_copy(&code, expected, size);
    for (size_t i = 0; i < size; i++)
        survey->marks[start + i - survey->start] |= MARK_TAKEN;
}

static uint32_t here(const struct plan_builder *plan)
{
    return (uint32_t)plan->thunks.count;
}

static void add_word(struct plan_builder *plan, enum fixup_kind kind, uint64_t value)
{
    vector_push(&plan->fixups, {here(plan), kind});
    buffer_add(&plan->thunks, &value, sizeof value);
}

static void set_offset(struct plan_builder *plan, uint32_t field, uint64_t target, uint32_t from)
{
    uint32_t offset = (uint32_t)target - from;
    memcpy(plan->thunks.items + field, &offset, sizeof offset);
}

/* Returns where its 32-bit field is. */
static uint32_t add_instruction(struct plan_builder *plan, struct text opcode)
{
    buffer_add_text(&plan->thunks, opcode);
    buffer_add(&plan->thunks, &(uint32_t){0}, sizeof(uint32_t));
    return here(plan) - (uint32_t)sizeof(uint32_t);
}

/* For a field of the instruction that was just added. */
static void aim_at_module(struct plan_builder *plan, uint32_t field, uint64_t target)
{
    set_offset(plan, field, target, here(plan));
    vector_push(&plan->fixups, {field, FIXUP_DISTANCE});
}

static void add_jump(struct plan_builder *plan, uint64_t target)
{
    aim_at_module(plan, add_instruction(plan, TEXT("\xe9")), target);
}

static void aim_at_next_word(struct plan_builder *plan, uint32_t field)
{
    set_offset(plan, field, here(plan), field + (uint32_t)sizeof(uint32_t));
}

/* Returns where the copy begins. */
static uint32_t add_copy(struct plan_builder *plan, const struct instruction_facts *facts)
{
    const struct instruction_shape *shape = &facts->shape;
    uint32_t start = here(plan);
    buffer_add(&plan->thunks, elf_file_at(plan->survey->file, facts->end - shape->length).at,
               shape->length);
    if (facts->shape.is_pc_relative)
        aim_at_module(plan, start + shape->displacement_offset, facts->target);
    return start;
}

/* It pushes the return address that it had, which exceptions need, and jumps. */
static void add_call(struct plan_builder *plan, const struct instruction_facts *facts)
{
    uint32_t field = add_instruction(plan, TEXT(PUSH_FROM_PC));
    if (facts->shape.has_target) {
        add_jump(plan, facts->target);
    } else {
        uint32_t modrm = add_copy(plan, facts) + facts->shape.modrm_offset;
        plan->thunks.items[modrm] =
            (char)((plan->thunks.items[modrm] & ~MODRM_OPERATION) | MODRM_JUMP);
    }
    aim_at_next_word(plan, field);
    add_word(plan, FIXUP_MODULE, facts->end);
}

static void add_branch(struct plan_builder *plan, const struct instruction_facts *facts)
{
    uint8_t opcode = facts->shape.opcode;
    if (opcode < FIRST_COUNTED_BRANCH || opcode > LAST_COUNTED_BRANCH) {
        const char long_form[] = {0x0f, (char)(0x80 | (opcode & 0xf))};
        aim_at_module(plan, add_instruction(plan, (struct text){long_form, 2}), facts->target);
        return;
    }
    /* If taken, it passes a short jump that would pass the long one. */
    add_copy(plan, facts);
    vector_last(&plan->thunks) = SHORT_JUMP_SIZE;
    buffer_add_text(&plan->thunks, TEXT("\xeb\x05"));
    add_jump(plan, facts->target);
}

static void add_displaced_code(struct plan_builder *plan, const struct displacement *moved)
{
    const struct instruction_facts *last = &moved->instructions[moved->count - 1];
    for (const struct instruction_facts *facts = moved->instructions; facts <= last; facts++) {
        if (facts->shape.flow == FLOW_CALL)
            add_call(plan, facts);
        else if (facts->shape.flow == FLOW_BRANCH)
            add_branch(plan, facts);
        else if (facts->shape.has_target)
            add_jump(plan, facts->target);
        else
            add_copy(plan, facts);
    }
    if (last->shape.flow == FLOW_ON || last->shape.flow == FLOW_BRANCH)
        add_jump(plan, last->end);
}

/* Returns where the patch should jump to. */
static uint32_t add_thunk(struct plan_builder *plan, struct call_site site,
                          const struct displacement *moved)
{
    if (!plan->thunks.count)
        add_word(plan, FIXUP_ENTRY_STUB, 0);
    while ((here(plan) + sizeof site) % THUNK_ALIGNMENT)
        buffer_add_char(&plan->thunks, '\xcc');
    buffer_add(&plan->thunks, &site, sizeof site);
    uint32_t gate = here(plan);
    uint32_t floor = add_instruction(plan, TEXT("\x64\x48\x3b\x24\x25"));
    vector_push(&plan->fixups, {floor, site.flags & SITE_IS_ROOT ? FIXUP_ROOT_FLOOR : FIXUP_FLOOR});
    buffer_add_text(&plan->thunks, site.role == ROLE_CALL ? TEXT("\x73\x00") : TEXT("\xeb\x00"));
    uint32_t code = here(plan);
    add_displaced_code(plan, moved);
    plan->thunks.items[code - 1] = (char)(here(plan) - code);
    uint32_t code_field = add_instruction(plan, TEXT(PUSH_FROM_PC));
    uint32_t stub_field = add_instruction(plan, TEXT(JUMP_THROUGH_PC));
    set_offset(plan, stub_field, 0, here(plan));
    aim_at_next_word(plan, code_field);
    add_word(plan, FIXUP_THUNKS, code);
    return gate;
}

const char *machine_hook(struct plan_builder *plan, const struct code_function *function,
                         struct call_site site, bool short_jump)
{
    struct displacement moved;
    const char *refusal =
        displace(plan->survey, function, short_jump ? SHORT_JUMP_SIZE : JUMP_SIZE, &moved);
    if (refusal)
        return refusal;
    struct plan_patch patch = {.jump = moved.entry};
    if (short_jump) {
        patch = (struct plan_patch){find_cave(plan->survey, moved.entry), moved.entry};
        if (!patch.jump)
            return "only a short jump fits at its entry, and there is no padding near it";
        take_bytes(plan->survey, patch.short_jump, SHORT_JUMP_SIZE, patch.expected + JUMP_SIZE);
    }
    take_bytes(plan->survey, patch.jump, JUMP_SIZE, patch.expected);
    patch.thunk = add_thunk(plan, site, &moved);
    vector_push(&plan->patches, patch);
    return NULL;
}
