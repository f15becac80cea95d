#include "capture/session/root_callers.h"

#include "base/clock.h"
#include "capture/names/marker_frames.h"

enum {
    MAX_HELD_CALLERS = 1 << 20
};

/* Events are timed by the program's clock, which may be a little ahead of the recorder's. */
#define CLOCK_MARGIN_NS (100 * MILLISECOND)

struct held_callers {
    int64_t due_ns; /* by when its event was written, if ever; 0 until that is known */
    size_t count;
    struct code_frame frames[]; /* innermost first */
};

static void forget(struct held_callers *held)
{
    for (size_t i = 0; held && i < held->count; i++)
        module_release(held->frames[i].module);
    free(held);
}

void root_callers_add(struct root_callers *callers, uint64_t order,
                      const struct address_space *space, const struct snapshot *snapshot,
                      size_t most)
{
    if (callers->by_order.count >= MAX_HELD_CALLERS)
        return;
    AUTO_VECTOR code_frame_vector frames = {0};
    enum truncation truncation =
        snapshot ? unwind(space, snapshot, &frames) : TRUNCATED_NO_REGISTERS;
    struct held_callers *held =
        must_malloc(sizeof *held + LESSER(most, frames.count + 1) * sizeof *held->frames);
    *held = (struct held_callers){0};
    vector_each (frame, &frames) {
        struct module *module = frame->module;
        if (held->count == most || (module && module->is_preloaded))
            continue;
        bool has_names = module && (module->readable || module->kind);
        held->frames[held->count++] = has_names ? *frame : marker_frame(MARKER_UNKNOWN);
        module_retain(has_names ? module : NULL);
    }
    if (held->count < most && truncation)
        held->frames[held->count++] = truncation_frame(truncation);
    struct map_entry *entry = map_insert(&callers->by_order, order);
    forget(entry->pointer);
    entry->pointer = held;
}

bool root_callers_take(struct root_callers *callers, uint64_t order, struct stack_index *index,
                       struct chunk *chunk, uint32_t *stack)
{
    struct held_callers *held = map_pointer(&callers->by_order, order);
    if (!held)
        return false;
    *stack = 0;
    for (size_t i = held->count; i; i--)
        *stack = stack_index_add_frame(index, chunk, *stack, held->frames[i - 1]);
    map_remove(&callers->by_order, order);
    forget(held);
    return true;
}

void root_callers_sweep(struct root_callers *callers, const struct ring_reader *reader,
                        int64_t now_ns, int64_t read_until_ns)
{
    if (!callers->by_order.count)
        return;
    CLEANUP(map_deinit) struct map latest = {0};
    vector_each (ring, &reader->rings)
        map_insert(&latest, ring->open_order);
    struct map kept = {0};
    map_each (entry, &callers->by_order) {
        struct held_callers *held = entry->pointer;
        if (!held->due_ns && !map_find(&latest, entry->key))
            held->due_ns = now_ns + CLOCK_MARGIN_NS;
        if (held->due_ns && held->due_ns < read_until_ns)
            forget(held);
        else
            map_insert(&kept, entry->key)->pointer = held;
    }
    map_deinit(&callers->by_order);
    callers->by_order = kept;
}

void root_callers_deinit(struct root_callers *callers)
{
    map_each (entry, &callers->by_order)
        forget(entry->pointer);
    map_deinit(&callers->by_order);
}
