#include "capture/inject/hooks.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/debug_log.h"
#include "base/map.h"

enum {
    THUNKS_ALIGNMENT = 64,
    SHORT_JUMP_REACH = 128 + JUMP_SIZE,
};

/* An area holds its header, its changes and then its thunks. */
static size_t thunks_offset(const struct plan_builder *plan)
{
    size_t size = sizeof(struct area_header);
    vector_each (patch, &plan->patches)
        size += (patch->short_jump ? 2 : 1) * sizeof(struct code_change);
    return (size + THUNKS_ALIGNMENT) & -(size_t)THUNKS_ALIGNMENT;
}

struct module_hooks hooks_new(const struct plan_builder *plan, uint64_t bias, enum area_kind kind)
{
    return (struct module_hooks){
        .plan = plan,
        .bias = bias,
        .area = {.kind = kind, .size = whole_pages(thunks_offset(plan) + plan->thunks.count)},
    };
}

uint64_t hooks_thunks_address(const struct module_hooks *hooks)
{
    return hooks->area.start + thunks_offset(hooks->plan);
}

void hooks_prepare(const struct module_hooks *hooks, const struct tracee *tracee)
{
    uint64_t last_page = 0;
    vector_each (patch, &hooks->plan->patches) {
        uint64_t address = hooks->bias + patch->jump;
        uint8_t byte;
        if ((address & -page_size()) != last_page && tracee_read(tracee, address, &byte, 1) &&
            byte == patch->expected[0])
            tracee_write(tracee, address, &byte, 1);
        last_page = address & -page_size();
    }
}

struct error *hooks_place(struct module_hooks *hooks, struct proc_mappings *mappings)
{
    struct elf_segment extent = extent_to_reach(hooks->plan->file);
    hooks->area.mapped_at_ns = monotonic_ns();
    return area_place(
        &hooks->area,
        (struct elf_segment){.start = hooks->bias + extent.start, .end = hooks->bias + extent.end},
        mappings);
}

static void list_changes(struct module_hooks *hooks, uint64_t thunks)
{
    vector_each (patch, &hooks->plan->patches) {
        struct code_change jump = {.address = hooks->bias + patch->jump,
                                   .group = patch->group,
                                   .size = JUMP_SIZE,
                                   .is_landing = patch->short_jump != 0};
        memcpy(jump.before, patch->expected, JUMP_SIZE);
        encode_jump(jump.after, jump.address, thunks + patch->thunk);
        vector_push(&hooks->pending.changes, jump);
        if (!patch->short_jump)
            continue;
        struct code_change hop = {.address = hooks->bias + patch->short_jump,
                                  .group = patch->group,
                                  .size = SHORT_JUMP_SIZE};
        memcpy(hop.before, patch->expected + JUMP_SIZE, SHORT_JUMP_SIZE);
        encode_short_jump(hop.after, hop.address, jump.address);
        vector_push(&hooks->pending.changes, hop);
    }
}

struct error *hooks_fill_area(struct module_hooks *hooks, const struct tracee *tracee,
                              uint64_t stub, uint64_t heap_stubs)
{
    const struct plan_builder *plan = hooks->plan;
    struct area_header *area = &hooks->area;
    change_vector *changes = &hooks->pending.changes;
    uint64_t address = hooks_thunks_address(hooks);
    const uint64_t addends[FIXUP_KINDS] = {[FIXUP_DISTANCE] = hooks->bias - address,
                                           [FIXUP_THUNKS] = address,
                                           [FIXUP_MODULE] = hooks->bias,
                                           [FIXUP_HEAP_STUBS] = heap_stubs,
                                           [FIXUP_ENTRY_STUB] = stub};
    /* The plan serves every process that runs this program. */
    AUTO_FREE char *thunks = must_malloc(plan->thunks.count);
    memcpy(thunks, plan->thunks.items, plan->thunks.count);
    vector_each (fixup, &plan->fixups)
        plan_fixup_apply(*fixup, thunks, addends);
    list_changes(hooks, address);
    changes_sort_by_address(changes);
    area->change_count = (uint32_t)changes->count;
    /* The header's count goes in last, so that a fork or a kill never leaves half a list. */
    bool is_written = tracee_write(tracee, address, thunks, plan->thunks.count) &&
                      tracee_write(tracee, area->start + sizeof *area, changes->items,
                                   changes->count * sizeof *changes->items) &&
                      tracee_write(tracee, area->start, area, sizeof *area);
    changes_sort_by_group(changes);
    DEBUG_LOG(DEBUG_INJECT, "process %d: %zu bytes of thunks at 0x%" PRIx64 ", for %zu jumps",
              tracee->pid, plan->thunks.count, address, changes->count);
    return is_written ? NULL : error_new("its memory cannot be written");
}

/*
 * If dwell is killed during a write, the write may stop at a page boundary. A short jump must never
 * exist without the full jump that it leads to. So near a boundary, whichever of the two has to
 * change first is written on its own, ahead of the batch.
 */
static void write_early_near_page_edge(const struct tracee *tracee,
                                       const struct code_change *change, const uint8_t *bytes)
{
    if ((change->address + SHORT_JUMP_REACH) % page_size() <= 2 * (uint64_t)SHORT_JUMP_REACH)
        tracee_write(tracee, change->address, bytes, change->size);
}

static bool is_occupied(const struct module_hooks *hooks, uint32_t group,
                        const occupied_vector *occupied)
{
    const __auto_type interiors = &hooks->plan->interiors;
    for (size_t i = vector_upper_bound(interiors, group, group);
         i-- && interiors->items[i].group == group;)
        if (occupied_within(occupied, hooks->bias + interiors->items[i].start,
                            hooks->bias + interiors->items[i].end))
            return true;
    return false;
}

/* Patches the function whose changes begin at `first`. Returns the end of those changes. */
static const struct code_change *apply_group(struct module_hooks *hooks,
                                             const struct tracee *tracee,
                                             const occupied_vector *occupied,
                                             struct change_batch *batch,
                                             const struct code_change *first)
{
    const struct code_change *end = first;
    bool is_as_planned = true;
    for (; end <= &vector_last(&batch->changes) && end->group == first->group; end++)
        is_as_planned &= change_batch_holds(batch, end, end->before);
    hooks->missed += !is_as_planned;
    bool must_wait = is_occupied(hooks, first->group, occupied);
    if (!is_as_planned || must_wait)
        DEBUG_LOG(DEBUG_INJECT, "process %d: the hook at 0x%" PRIx64 " %s", tracee->pid,
                  first->address,
                  is_as_planned ? "waits, as a thread would resume inside it"
                                : "is left out, as the code differs from the file's");
    for (const struct code_change *change = first; is_as_planned && change < end; change++) {
        if (must_wait) {
            change_queue_keep(&hooks->pending, change);
            continue;
        }
        if (change->is_landing)
            write_early_near_page_edge(tracee, change, change->after);
        change_batch_put(batch, change, change->after);
    }
    return end;
}

bool hooks_apply(struct module_hooks *hooks, const struct tracee *tracee,
                 const occupied_vector *occupied, int64_t deadline_ns)
{
    CLEANUP(change_batch_deinit) struct change_batch batch = {0};
    while (!hooks->pending.changes.count || monotonic_ns() < deadline_ns) {
        if (!change_queue_take(&hooks->pending, tracee, &batch))
            return true;
        size_t kept = hooks->pending.kept;
        for (const struct code_change *at = batch.changes.items;
             at <= &vector_last(&batch.changes);)
            at = apply_group(hooks, tracee, occupied, &batch, at);
        if (!change_batch_write(&batch, tracee))
            hooks->missed += batch.changes.count - (hooks->pending.kept - kept);
    }
    return false;
}

void hooks_give_up(struct module_hooks *hooks)
{
    CLEANUP(map_deinit) struct map groups = {0};
    vector_each (change, &hooks->pending.changes)
        map_insert(&groups, change->group);
    hooks->missed += groups.count;
    vector_free(&hooks->pending.changes);
}

bool hooks_read_changes(const struct area_header *area, const struct tracee *tracee,
                        struct change_queue *made)
{
    AUTO_VECTOR change_vector changes = {0};
    size_t count = LESSER(area->change_count, area->size / sizeof(struct code_change));
    if (!tracee_read(tracee, area->start + sizeof *area, vector_extend(&changes, count),
                     count * sizeof *changes.items))
        return false;
    vector_each (change, &changes)
        if (!change->size || change->size > JUMP_SIZE ||
            (change > changes.items && change->address < change[-1].address + change[-1].size))
            return false;
    changes_sort_by_group(&changes);
    *made = (struct change_queue){.changes = changes};
    changes = (change_vector){0};
    return true;
}

bool hooks_undo(struct change_queue *made, const struct tracee *tracee,
                const occupied_vector *occupied, int64_t deadline_ns)
{
    CLEANUP(change_batch_deinit) struct change_batch batch = {0};
    while (!made->changes.count || monotonic_ns() < deadline_ns) {
        if (!change_queue_take(made, tracee, &batch))
            return true;
        size_t kept = made->kept;
        vector_each (change, &batch.changes) {
            if (!change_batch_holds(&batch, change, change->after))
                continue;
            if (change->is_landing &&
                occupied_within(occupied, change->address, change->address + 1)) {
                change_queue_keep(made, change);
                continue;
            }
            if (change->size == SHORT_JUMP_SIZE)
                write_early_near_page_edge(tracee, change, change->before);
            change_batch_put(&batch, change, change->before);
        }
        if (change_batch_write(&batch, tracee))
            continue;
        made->kept = kept;
        vector_each (change, &batch.changes)
            change_queue_keep(made, change);
    }
    return false;
}
