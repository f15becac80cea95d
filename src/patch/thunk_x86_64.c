/*
 *   site
 *   cmp %fs:floor, %rsp; jae hook
 *   code:  the displaced instructions; jmp back
 *   hook:  push $code; jmp entry_stub
 *
 * In an allocator's function, the heap sampler's wrapper comes before the displaced instructions,
 * and calls them. Unless the function is traced too, the thunk has nothing else.
 *
 *   code:  lea original, %r11; jmp heap stub
 *   original: the displaced instructions; jmp back
 */
#include "patch/emit_x86_64.h"

#define LONG_NO_OPERATION "\x66\x0f\x1f\x84\x00"
#define SCRATCH_FROM_PC "\x4c\x8d\x1d"
#define BRANCH_TARGET_MARKER "\xf3\x0f\x1e\xfa"

struct displacement {
    uint64_t entry;
    size_t count;
    struct instruction_facts instructions[JUMP_SIZE];
};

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
            !emit_can_move(facts))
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

static void note_step(struct plan_builder *plan, uint64_t origin, uint32_t pushed_bytes)
{
    vector_push(&plan->steps,
                {.offset = emit_position(plan), .pushed_bytes = pushed_bytes, .origin = origin});
}

static void add_wrapper_jump(struct plan_builder *plan, enum allocator_form form, uint64_t entry)
{
    note_step(plan, entry, 0);
    uint32_t original_field = emit_with_field(plan, TEXT(SCRATCH_FROM_PC));
    note_step(plan, entry, 0);
    emit_with_field(plan, TEXT(JUMP_THROUGH_PC)); /* to the address in the next word */
    emit_word(plan, FIXUP_HEAP_STUBS, (uint64_t)form * HEAP_STUB_SIZE);
    emit_aim(plan, original_field, emit_position(plan));
}

static void add_displaced_code(struct plan_builder *plan, const struct displacement *moved,
                               enum allocator_form form)
{
    if (form)
        add_wrapper_jump(plan, form, moved->entry);
    const struct instruction_facts *last = &moved->instructions[moved->count - 1];
    for (const struct instruction_facts *facts = moved->instructions; facts <= last; facts++) {
        note_step(plan, facts->end - facts->shape.length, 0);
        emit_moved(plan, facts);
    }
    if (last->shape.flow == FLOW_ON || last->shape.flow == FLOW_BRANCH) {
        note_step(plan, last->end, 0);
        emit_jump(plan, last->end);
    }
}

/* Returns where the patch should jump to. */
static uint32_t add_thunk(struct plan_builder *plan, struct call_site site,
                          const struct displacement *moved, enum allocator_form form)
{
    emit_site(plan, &plan->fetches.at_entry, &site, sizeof site);
    uint32_t floor_test = emit_position(plan);
    if (!site.id) {
        add_displaced_code(plan, moved, form);
        return floor_test;
    }
    note_step(plan, moved->entry, 0);
    if (plan->has_floors) {
        uint32_t floor = emit_with_field(plan, TEXT("\x64\x48\x3b\x24\x25"));
        vector_push(
            &plan->fixups,
            {.offset = floor, .kind = site.flags & SITE_IS_ROOT ? FIXUP_ROOT_FLOOR : FIXUP_FLOOR});
    } else {
        emit_with_field(plan, TEXT(LONG_NO_OPERATION));
    }
    note_step(plan, moved->entry, 0);
    buffer_add_text(&plan->thunks, site.role == ROLE_CALL && plan->has_floors ? TEXT("\x73\x00")
                                                                              : TEXT("\xeb\x00"));
    uint32_t code = emit_position(plan);
    add_displaced_code(plan, moved, form);
    plan->thunks.items[code - 1] = (char)(emit_position(plan) - code);
    note_step(plan, moved->entry, 0);
    uint32_t code_field = emit_with_field(plan, TEXT(PUSH_FROM_PC));
    note_step(plan, moved->entry, sizeof(uint64_t));
    emit_aim(plan, emit_with_field(plan, TEXT(JUMP_THROUGH_PC)), 0);
    emit_aim(plan, code_field, emit_position(plan));
    emit_word(plan, FIXUP_THUNKS, code);
    return floor_test;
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
        patch = (struct plan_patch){.jump = find_cave(plan->survey, moved.entry),
                                    .short_jump = moved.entry};
        if (!patch.jump)
            return "only a short jump fits at its entry, and there is no padding near it";
        take_bytes(plan->survey, patch.short_jump, SHORT_JUMP_SIZE, patch.expected + JUMP_SIZE);
    }
    take_bytes(plan->survey, patch.jump, JUMP_SIZE, patch.expected);
    patch.thunk = add_thunk(plan, site, &moved, function->form);
    patch.group = (uint32_t)plan->patches.count;
    vector_push(&plan->interiors, {.start = moved.entry + 1,
                                   .end = moved.instructions[moved.count - 1].end,
                                   .group = patch.group});
    vector_push(&plan->patches, patch);
    return NULL;
}
