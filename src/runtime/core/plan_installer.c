#include "runtime/core/plan_installer.h"

enum {
    NAP_NS = 100000,
    PLACEMENT_STEP = 1 << 20,
    LOWEST_ADDRESS = 64 << 10,
    REACH = JUMP_REACH - SESSION_PAGE,
};

/* Sends a request to the recorder and waits for its reply. NULL if the recording ends first. */
static const struct plan_reply *ask(struct ring_writer *writer, enum wire_kind kind,
                                    const void *record, size_t size)
{
    const struct session *session;
    void *room = NULL;
    while ((session = connection_session()) && writer->view.header &&
           !(room = ring_writer_reserve(writer, size, WAIT_WHEN_FULL)))
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    if (!room)
        return NULL;
    machine_copy(room, record, size);
    uint64_t order = ring_writer_commit(writer, kind, size);
    const struct plan_reply *reply = &((struct record_ring_header *)writer->view.header)->reply;
    while (reply->request != order && session_is_live(session))
        SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    return reply->request == order ? reply : NULL;
}

void plan_report_ready(struct ring_writer *writer)
{
    ask(writer, WIRE_HOOKS_READY, &(struct wire_header){0}, sizeof(struct wire_header));
}

static char *try_place(uint64_t hint, size_t size, uint64_t start, uint64_t end)
{
    char *area = machine_mapped(
        SYSTEM_CALL(mmap, hint, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (hint ? MAP_FIXED_NOREPLACE : 0), -1));
    uint64_t at = (uintptr_t)area;
    if (!area || (at < start ? end - at : at + size - start) < REACH)
        return area;
    SYSTEM_CALL(munmap, area, size);
    return NULL;
}

/*
 * Maps memory within a jump of the whole module. If it has to go above the module, it goes
 * as high as it can, to leave room for the brk heap.
 */
static char *place_near(uint64_t start, uint64_t end, size_t size)
{
    const uint64_t page = -(uint64_t)SESSION_PAGE;
    char *area = try_place(0, size, start, end);
    for (uint64_t gap = size + SESSION_PAGE; !area && gap + LOWEST_ADDRESS <= start && gap < REACH;
         gap += PLACEMENT_STEP)
        area = try_place((start - gap) & page, size, start, end);
    for (uint64_t at = start + REACH - size - SESSION_PAGE; !area && at > end + PLACEMENT_STEP;
         at -= PLACEMENT_STEP)
        area = try_place(at & page, size, start, end);
    return area;
}

static bool protect_code(const struct hook_plan *plan, uint64_t bias, bool is_writable)
{
    bool succeeded = true;
    for (const struct plan_segment *code = plan->code;
         code < plan->code + MAX_PLAN_SEGMENTS && code->end; code++) {
        uint64_t start = (bias + code->start) & -machine_page_size();
        uint64_t protection = code->protection | (is_writable ? PROT_WRITE : 0);
        succeeded &= SYSTEM_CALL(mprotect, start, bias + code->end - start, protection) == 0;
    }
    return succeeded;
}

static bool holds(const uint8_t *code, const uint8_t *expected, size_t size)
{
    while (size && code[size - 1] == expected[size - 1])
        size--;
    return !size;
}

/* False if something else, such as a debugger, has changed that code. */
static bool apply(const struct plan_patch *patch, uint64_t bias, const char *thunks)
{
    uint8_t *jump = (uint8_t *)(bias + patch->jump);
    uint8_t *short_jump = (uint8_t *)(bias + patch->short_jump);
    if (!holds(jump, patch->expected, JUMP_SIZE) ||
        (patch->short_jump && !holds(short_jump, patch->expected + JUMP_SIZE, SHORT_JUMP_SIZE)))
        return false;
    encode_jump(jump, (uintptr_t)jump, (uintptr_t)thunks + patch->thunk);
    __builtin___clear_cache((char *)jump, (char *)jump + JUMP_SIZE);
    if (patch->short_jump)
        encode_short_jump(short_jump, (uintptr_t)short_jump, (uintptr_t)jump);
    return true;
}

/* Returns how many patches it made. */
static uint32_t carry_out(const struct hook_plan *plan, uint64_t bias,
                          struct installed_hooks *hooks, uint64_t *addends)
{
    const struct plan_patch *patches = (const void *)(plan + 1);
    const struct plan_fixup *fixups = (const void *)(patches + plan->patch_count);
    char *thunks = place_near(bias + plan->start, bias + plan->end, plan->thunks_size);
    if (!thunks)
        return 0;
    hooks->thunks = thunks;
    hooks->thunks_size = plan->thunks_size;
    machine_copy(thunks, fixups + plan->fixup_count, plan->thunks_size);
    addends[FIXUP_DISTANCE] = bias - (uintptr_t)thunks;
    addends[FIXUP_THUNKS] = (uintptr_t)thunks;
    addends[FIXUP_MODULE] = bias;
    for (uint32_t i = 0; i < plan->fixup_count; i++)
        plan_fixup_apply(fixups[i], thunks, addends);
    __builtin___clear_cache(thunks, thunks + plan->thunks_size);
    uint32_t made = 0;
    uint64_t blocked = machine_block_signals();
    if (SYSTEM_CALL(mprotect, thunks, plan->thunks_size, PROT_READ | PROT_EXEC) == 0 &&
        protect_code(plan, bias, true))
        for (uint32_t i = 0; i < plan->patch_count; i++)
            made += apply(&patches[i], bias, thunks);
    protect_code(plan, bias, false);
    machine_restore_signals(blocked);
    return made;
}

void plan_install(struct ring_writer *writer, const struct wire_module *module, size_t size,
                  struct installed_hooks *hooks, uint64_t *addends)
{
    hooks->was_planned = true;
    const struct plan_reply *reply = ask(writer, WIRE_HOOK_REQUEST, module, size);
    if (reply && !reply->size)
        return;
    size_t plan_size = reply ? reply->size : 0;
    struct hook_plan *plan = reply ? connection_map(reply->offset, plan_size) : NULL;
    if (!plan) {
        connection_report(TROUBLE_NOT_HOOKED);
        return;
    }
    if (plan->is_system) {
        hooks->system_start = module->bias + plan->start;
        hooks->system_end = module->bias + plan->end;
    }
    struct session *session = connection_session();
    if (plan->patch_count && session)
        session->calls.missed_patches +=
            plan->patch_count - carry_out(plan, module->bias, hooks, addends);
    SYSTEM_CALL(munmap, plan, plan_size);
    struct wire_hook_place *place = hooks->thunks && session && session->calls.settings.is_sampled
                                        ? ring_writer_reserve(writer, sizeof *place, WAIT_WHEN_FULL)
                                        : NULL;
    if (!place)
        return;
    place->key = module->bias;
    place->address = (uintptr_t)hooks->thunks;
    ring_writer_commit(writer, WIRE_THUNKS, sizeof *place);
}
