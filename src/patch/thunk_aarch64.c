/*
 *   site
 *   autiasp, or nop
 *   x16 = the thread's floor; cmp sp, x16; b.hs hook
 *   code:  paciasp, if the function began with it; the displaced instruction; b back
 *   hook:  adr x17, code; jump to entry_stub
 *
 * A call through a pointer must land on `bti` or `paciasp` where branch targets are checked. So
 * such a first instruction stays, and the next is displaced. The thunk takes the signature off the
 * return address, as the hook may replace that, and signs it again afterwards.
 *
 * In an allocator's function, the heap sampler's wrapper comes before the displaced instruction,
 * and calls it. Unless the function is traced too, the thunk has nothing else.
 *
 *   code:  adr x17, original; jump to the heap stub
 *   original: the displaced instruction; b back
 */
#include "patch/emit_aarch64.h"

#define AUTHENTICATES 0x80U             /* makes paciasp an autiasp, and pacibsp an autibsp */
#define READ_THREAD_POINTER 0xd53bd050U /* mrs x16, tpidr_el0 */
#define LOAD_OFFSET 0x98000011U         /* ldrsw x17, a literal */
#define LOAD_FLOOR 0xf8716a10U          /* ldr x16, [x16, x17] */
#define COMPARE_WITH_FLOOR 0xeb3063ffU  /* cmp sp, x16 */
#define BRANCH_IF_NOT_BELOW 0x54000002U
#define BRANCH_ALWAYS 0x5400000eU

/* `signing` is the instruction that has been undone, or 0. */
static void add_displaced_code(const struct emitter *to, uint32_t signing, enum allocator_form form)
{
    if (form) {
        uint32_t original = emit_instruction(to, a64_take_address(SECOND_SCRATCH));
        emit_far_jump(to, FIXUP_HEAP_STUBS, (uint64_t)form * HEAP_STUB_SIZE);
        emit_aim(to->plan, original, emit_position(to->plan));
    }
    if (signing)
        emit_instruction(to, signing);
    emit_moved(to);
}

static void add_thunk(const struct emitter *to, struct call_site site, uint32_t signing,
                      enum allocator_form form)
{
    struct plan_builder *plan = to->plan;
    uint32_t code = emit_position(plan) + THUNK_FLOOR_TEST_SIZE;
    emit_instruction(to, signing ? signing | AUTHENTICATES : INSTRUCTION_NO_OPERATION);
    if (!site.id) {
        add_displaced_code(to, signing, form);
        return;
    }
    bool has_floor = plan->has_floors && site.role == ROLE_CALL;
    uint32_t offset_load = 0;
    if (has_floor) {
        emit_instruction(to, READ_THREAD_POINTER);
        offset_load = emit_instruction(to, LOAD_OFFSET);
        emit_instruction(to, LOAD_FLOOR);
        emit_instruction(to, COMPARE_WITH_FLOOR);
    }
    uint32_t branch = emit_instruction(to, has_floor ? BRANCH_IF_NOT_BELOW : BRANCH_ALWAYS);
    while (emit_position(plan) < code)
        buffer_add_char(&plan->thunks, 0);
    add_displaced_code(to, signing, form);
    emit_aim(plan, branch, emit_position(plan));
    emit_aim(plan, emit_instruction(to, a64_take_address(SECOND_SCRATCH)), code);
    emit_far_jump(to, FIXUP_ENTRY_STUB, 0);
    if (!has_floor)
        return;
    emit_aim(plan, offset_load, emit_position(plan));
    vector_push(&plan->fixups,
                {.offset = emit_position(plan),
                 .kind = site.flags & SITE_IS_ROOT ? FIXUP_ROOT_FLOOR : FIXUP_FLOOR});
    buffer_add(&plan->thunks, &(uint32_t){0}, sizeof(uint32_t));
}

const char *machine_hook(struct plan_builder *plan, const struct code_function *function,
                         struct call_site site, bool short_jump)
{
    (void)short_jump;
    uint32_t first = a64_at(plan->file, function->start);
    bool keeps_first = a64_marks_branch_target(first) || a64_signs_link(first);
    const struct emitter to = {.plan = plan,
                               .origin = function->start + (keeps_first ? INSTRUCTION_SIZE : 0)};
    if (to.origin >= function->end)
        return "it has no instructions";
    if (!emit_can_move(a64_at(plan->file, to.origin)))
        return "its first instruction cannot be moved";
    /* A function may begin within another, just after that one's marker. */
    if (plan->patches.count && vector_last(&plan->patches).jump == to.origin)
        return "its first instruction is another function's too";
    emit_site(plan, &plan->fetches.at_entry, &site, sizeof site);
    emit_patch(&to, emit_position(plan), (uint32_t)plan->patches.count);
    add_thunk(&to, site, a64_signs_link(first) ? first : 0, function->form);
    return NULL;
}
