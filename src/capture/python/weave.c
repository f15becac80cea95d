#include "capture/python/weave.h"

static uint64_t function_of(struct code_frame frame)
{
    return rule_table_function(&frame.module->rules, frame.address).start;
}

/* A stripped interpreter does not say which function its loop is, so that is learnt. */
static bool is_known_loop(const struct weaving *weaving, struct code_frame frame)
{
    return frame.module == weaving->interpreter &&
           map_find(&frame.module->python_loops, function_of(frame));
}

/* For each loop of the reading, the index of its native frame; past the last if that is missing. */
static bool find_loops(const struct weaving *weaving, const code_frame_vector *frames,
                       u32_vector *loops)
{
    const struct frame_extent *extents = weaving->trail->extents.items;
    size_t known = LESSER(weaving->trail->extents.count, frames->count);
    uint32_t index = 0;
    vector_each (step, &weaving->reading->steps) {
        if (!step->loop)
            continue;
        while (index < known &&
               (step->loop < extents[index].sp || step->loop >= extents[index].cfa))
            index++;
        if (index < known && frames->items[index].module == weaving->interpreter)
            vector_push(loops, index++);
        else if (index == known && weaving->truncation && step->loop >= weaving->trail->last.sp)
            vector_push(loops, (uint32_t)frames->count);
        else
            return false;
    }
    return true;
}

/* Whether the native stack has no loops but the reading's. */
static bool has_every_loop(const struct weaving *weaving, const code_frame_vector *frames,
                           const u32_vector *loops)
{
    for (size_t i = 0, next = 0; i < frames->count; i++)
        if (next < loops->count && loops->items[next] == i)
            next++;
        else if (is_known_loop(weaving, frames->items[i]))
            return weaving->reading->is_cut && next == loops->count;
    return true;
}

static bool is_in_same_function(struct code_frame frame, uint64_t distance)
{
    if (!frame.module || frame.module->kind)
        return false;
    uint64_t function = function_of(frame);
    frame.address += distance;
    return function && function_of(frame) == function;
}

/*
 * Whether the calls from the innermost loop were still in place, into the first function of another
 * binary. That one may have gone on to call something else.
 */
static bool still_had_callees(const struct weaving *weaving, const code_frame_vector *frames,
                              size_t loop)
{
    const struct snapshot then = {.stack_address = weaving->snapshot->stack_address,
                                  .stack = (const uint8_t *)weaving->reading->stack.items,
                                  .stack_size = weaving->reading->stack.count};
    if (loop >= LESSER(weaving->trail->extents.count, frames->count))
        return false;
    for (size_t i = loop; i--;) {
        struct code_frame caller = frames->items[i + 1];
        uint64_t slot = weaving->trail->extents.items[i].return_slot, sampled, later;
        /*
         * A leaf's return address may be in a link register, where it leaves no trace. Its callers
         * vouch for it; and the interpreter's own time goes to the Python line in any case.
         */
        if (HAS_LINK_REGISTER && !i && !slot)
            return loop > 1 || frames->items[0].module == weaving->interpreter;
        if (!snapshot_read(weaving->snapshot, slot, &sampled) ||
            !snapshot_read(&then, slot, &later))
            return false;
        if (caller.module != weaving->interpreter)
            return sampled == later || is_in_same_function(caller, without_signature(later) -
                                                                       without_signature(sampled));
        if (sampled != later)
            return false;
    }
    return true;
}

/* Under -X perf each loop is called through a trampoline, which is named for its function. */
static bool is_called_by_trampoline(const code_frame_vector *frames, size_t loop)
{
    const struct module *caller = loop + 1 < frames->count ? frames->items[loop + 1].module : NULL;
    return caller && caller->kind;
}

static enum woven mark_loops(const struct weaving *weaving, const code_frame_vector *frames,
                             code_frame_vector *result)
{
    for (size_t i = 0; i < frames->count; i++) {
        if (is_known_loop(weaving, frames->items[i]) && !is_called_by_trampoline(frames, i))
            vector_push(result, python_frame_at(weaving->python_frames, UNCONFIRMED_FUNCTION, 0));
        vector_push(result, frames->items[i]);
    }
    return result->count > frames->count ? WOVE_MARKS : WOVE_NOTHING;
}

/* The native frames before `next` are left out. */
static enum woven fill_loops(const struct weaving *weaving, const code_frame_vector *frames,
                             const u32_vector *loops, size_t next, code_frame_vector *result)
{
    const struct python_reading *reading = weaving->reading;
    const struct code_frame mark = python_frame_at(weaving->python_frames, UNCONFIRMED_FUNCTION, 0);
    bool is_marked = false;
    const struct python_step *step = reading->steps.items, *end = step + reading->steps.count;
    for (size_t i = 0; i < loops->count + reading->is_cut; i++, step++) {
        /* The loop of the last frames that were read is the next one out. */
        size_t loop = i < loops->count ? loops->items[i] : next;
        while (i == loops->count && loop < frames->count &&
               !is_known_loop(weaving, frames->items[loop]))
            loop++;
        vector_append(result, frames->items + next, GREATER(loop, next) - next);
        for (; step < end && !step->loop; step++) {
            vector_push(result, python_frame_at(mark.module, step->function, step->line));
            is_marked |= step->function == UNCONFIRMED_FUNCTION;
        }
        if (i == loops->count)
            vector_push(result, mark);
        next = frames->count;
        if (loop >= frames->count)
            continue;
        vector_push(result, frames->items[loop]);
        next = loop + 1 + is_called_by_trampoline(frames, loop);
        uint64_t function = function_of(frames->items[loop]);
        if (reading->trust == PYTHON_EXACT && function)
            map_insert(&weaving->interpreter->python_loops, function);
    }
    vector_append(result, frames->items + next, frames->count - next);
    return is_marked || reading->is_cut ? WOVE_MARKS : loops->count ? WOVE_FRAMES : WOVE_NOTHING;
}

enum woven python_weave(const struct weaving *weaving, code_frame_vector *frames)
{
    enum python_trust trust = weaving->reading->trust;
    AUTO_VECTOR u32_vector loops = {0};
    AUTO_VECTOR code_frame_vector result = {0};
    /* An exact reading lacks the innermost loop while that starts and ends. */
    bool fits = trust && find_loops(weaving, frames, &loops) &&
                ((trust == PYTHON_EXACT && loops.count) || has_every_loop(weaving, frames, &loops));
    /* Time in the interpreter's own functions goes to the Python line, whichever those were. */
    size_t skipped = 0;
    if (fits && trust == PYTHON_LATE && loops.count &&
        !still_had_callees(weaving, frames, *loops.items))
        for (; fits && skipped < *loops.items; skipped++)
            fits = frames->items[skipped].module == weaving->interpreter;
    enum woven woven = fits ? fill_loops(weaving, frames, &loops, skipped, &result)
                            : mark_loops(weaving, frames, &result);
    frames->count = 0;
    vector_append(frames, result.items, result.count);
    return woven;
}
