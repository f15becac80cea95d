#include "capture/inject/hooks.h"

#include "base/map.h"

enum {
    THUNKS_ALIGNMENT = 64
};

void hooks_prepare(const struct module_hooks *hooks, const struct tracee *tracee)
{
    uint64_t last_page = 0;
    vector_each (patch, &hooks->plan->patches) {
        uint64_t address = hooks->bias + patch->jump;
        uint8_t byte;
        if ((address & PAGE_MASK) != last_page && tracee_read(tracee, address, &byte, 1) &&
            byte == patch->expected[0])
            tracee_write(tracee, address, &byte, 1);
        last_page = address & PAGE_MASK;
    }
}

static int compare_changes(const void *left, const void *right)
{
    return COMPARE(((const struct code_change *)left)->address,
                   ((const struct code_change *)right)->address);
}

static void list_changes(struct module_hooks *hooks, uint64_t thunks)
{
    bool is_sorted = true;
    vector_each (patch, &hooks->plan->patches) {
        struct code_change jump = {hooks->bias + patch->jump, patch->group, JUMP_SIZE,
                                   patch->short_jump != 0};
        memcpy(jump.before, patch->expected, JUMP_SIZE);
        encode_jump(jump.after, jump.address, thunks + patch->thunk);
        vector_push(&hooks->pending, jump);
        if (!patch->short_jump)
            continue;
        struct code_change hop = {hooks->bias + patch->short_jump, patch->group, SHORT_JUMP_SIZE};
        memcpy(hop.before, patch->expected + JUMP_SIZE, SHORT_JUMP_SIZE);
        encode_short_jump(hop.after, hop.address, jump.address);
        vector_push(&hooks->pending, hop);
        is_sorted = false;
    }
    if (!is_sorted)
        vector_sort(&hooks->pending, compare_changes);
}

struct error *hooks_place(struct module_hooks *hooks, struct tracee *tracee, uint64_t stub)
{
    const struct plan_builder *plan = hooks->plan;
    struct area_header area = {.kind = hooks->kind};
    vector_each (patch, &plan->patches)
        area.change_count += patch->short_jump ? 2 : 1;
    size_t changes_size = area.change_count * sizeof(struct code_change);
    size_t thunks_offset =
        (sizeof area + changes_size + THUNKS_ALIGNMENT) & -(size_t)THUNKS_ALIGNMENT;
    area.size = whole_pages(thunks_offset + plan->thunks.count);
    struct elf_segment extent = elf_file_extent(plan->file);
    TRY(area_map(tracee, &area,
                 (struct elf_segment){hooks->bias + extent.start, hooks->bias + extent.end}));

    uint64_t address = area.start + thunks_offset;
    const uint64_t addends[FIXUP_KINDS] = {[FIXUP_DISTANCE] = hooks->bias - address,
                                           [FIXUP_THUNKS] = address,
                                           [FIXUP_MODULE] = hooks->bias,
                                           [FIXUP_ENTRY_STUB] = stub};
    vector_each (fixup, &plan->fixups)
        plan_fixup_apply(*fixup, plan->thunks.items, addends);
    list_changes(hooks, address);
    return tracee_write(tracee, address, plan->thunks.items, plan->thunks.count) &&
                   tracee_write(tracee, area.start + sizeof area, hooks->pending.items,
                                changes_size) &&
                   tracee_write(tracee, area.start, &area, sizeof area)
               ? NULL
               : error_new("its memory cannot be written");
}

/* The process's code under some changes, read in runs of neighbouring pages. */
struct code_copy {
    VECTOR(struct code_run {
        uint64_t start;
        size_t offset;
        size_t size;
        bool has_changed;
    }) runs;
    struct buffer bytes;
};

static void copy_code(struct code_copy *copy, const struct tracee *tracee,
                      const change_vector *changes)
{
    size_t total = 0;
    vector_each (change, changes) {
        struct code_run *run = copy->runs.count ? &vector_last(&copy->runs) : NULL;
        if (!run || change->address > run->start + run->size + PAGE_SIZE) {
            vector_push(&copy->runs, {change->address, total});
            run = &vector_last(&copy->runs);
        }
        run->size = change->address + change->size - run->start;
        total = run->offset + run->size;
    }
    vector_reserve(&copy->bytes, total);
    vector_each (run, &copy->runs)
        if (!tracee_read(tracee, run->start, copy->bytes.items + run->offset, run->size))
            memset(copy->bytes.items + run->offset, 0, run->size); /* it was unloaded */
}

static struct code_run *run_under(const struct code_copy *copy, const struct code_change *change)
{
    return &copy->runs.items[vector_upper_bound(&copy->runs, start, change->address) - 1];
}

static char *code_under(const struct code_copy *copy, const struct code_change *change)
{
    const struct code_run *run = run_under(copy, change);
    return copy->bytes.items + run->offset + (change->address - run->start);
}

static void change_copy(struct code_copy *copy, const struct code_change *change,
                        const uint8_t *bytes)
{
    memcpy(code_under(copy, change), bytes, change->size);
    run_under(copy, change)->has_changed = true;
}

static bool write_back(struct code_copy *copy, const struct tracee *tracee)
{
    bool is_written = true;
    vector_each (run, &copy->runs)
        if (run->has_changed)
            is_written &=
                tracee_write(tracee, run->start, copy->bytes.items + run->offset, run->size);
    vector_free(&copy->runs);
    buffer_deinit(&copy->bytes);
    return is_written;
}

void hooks_apply(struct module_hooks *hooks, const struct tracee *tracee,
                 const occupied_vector *occupied)
{
    enum {
        IS_READY,
        MUST_WAIT,
        IS_MISSED
    };
    AUTO_FREE uint8_t *groups = must_calloc(hooks->plan->patches.count, 1);
    vector_each (interior, &hooks->plan->interiors)
        if (occupied_within(occupied, hooks->bias + interior->start, hooks->bias + interior->end))
            groups[interior->group] = MUST_WAIT;
    struct code_copy copy = {0};
    copy_code(&copy, tracee, &hooks->pending);
    vector_each (change, &hooks->pending) {
        if (memcmp(code_under(&copy, change), change->before, change->size) != 0) {
            hooks->missed += groups[change->group] != IS_MISSED;
            groups[change->group] = IS_MISSED;
        }
    }
    size_t kept = 0;
    vector_each (change, &hooks->pending) {
        if (groups[change->group] == IS_READY)
            change_copy(&copy, change, change->after);
        else if (groups[change->group] == MUST_WAIT)
            hooks->pending.items[kept++] = *change;
    }
    if (!write_back(&copy, tracee))
        hooks->missed += hooks->pending.count - kept;
    hooks->pending.count = kept;
}

void hooks_give_up(struct module_hooks *hooks)
{
    CLEANUP(map_deinit) struct map groups = {0};
    vector_each (change, &hooks->pending)
        map_insert(&groups, change->group);
    hooks->missed += groups.count;
    vector_free(&hooks->pending);
}

bool hooks_undo(const struct area_header *area, const struct tracee *tracee,
                const occupied_vector *occupied)
{
    AUTO_VECTOR change_vector changes = {0};
    size_t count = LESSER(area->change_count, area->size / sizeof(struct code_change));
    if (!tracee_read(tracee, area->start + sizeof *area, vector_extend(&changes, count),
                     count * sizeof *changes.items))
        return false;
    vector_each (change, &changes)
        if (change->size > JUMP_SIZE ||
            (change > changes.items && change->address < change[-1].address + change[-1].size))
            return false;
    struct code_copy copy = {0};
    bool is_whole = true;
    copy_code(&copy, tracee, &changes);
    vector_each (change, &changes) {
        if (memcmp(code_under(&copy, change), change->after, change->size) != 0)
            continue;
        if (change->is_landing && occupied_within(occupied, change->address, change->address + 1))
            is_whole = false;
        else
            change_copy(&copy, change, change->before);
    }
    return write_back(&copy, tracee) && is_whole;
}
