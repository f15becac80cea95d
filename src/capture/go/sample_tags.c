#include "capture/go/sample_tags.h"

#include "processor/processor.h"
#include "recording/goroutines.h"
#include "symbols/go_type.h"

enum {
    WORD = sizeof(uint64_t),
    MAX_SEARCHED_SLOTS = 4096,
    MAX_FOLLOWED_FRAMES = 256,
    MAX_CONTEXT_DEPTH = 32,
};

/* Whether they are the scheduler's or one of the runtime's workers', by the outermost in Go. */
static bool go_frames_are_runtimes(const code_frame_vector *frames)
{
    for (size_t i = frames->count; i--;) {
        const char *name = go_frame_function(frames->items[i]).name;
        if (*name)
            return starts_with(name, "runtime.") && strcmp(name, "runtime.main") != 0 &&
                   !HAS_PREFIX(name, "runtime.asmcgocall", "runtime.cgocallback",
                               "runtime.corostart", "runtime.runfinq", "runtime.runFinalizers",
                               "runtime.runCleanups");
    }
    return false;
}

/* On the thread's own stack, frame pointers lead back to the goroutine's. 0 if they do not. */
static uint64_t leave_system_stack(const struct snapshot *snapshot)
{
    uint64_t pointer = snapshot->registers.values[REGISTER_FP];
    for (int i = 0; i < MAX_FOLLOWED_FRAMES && snapshot_read(snapshot, pointer, &pointer); i++)
        continue;
    return pointer;
}

static struct goroutine_slot *find_slot(const struct goroutine_follower *follower,
                                        const struct snapshot *snapshot,
                                        const code_frame_vector *frames)
{
    /* C and assembly use the register for other things, and the system stack has a g of its own. */
    uint64_t address;
    struct go_function leaf = go_frame_function(*frames->items);
    struct goroutine_slot *slot =
        register_read(&snapshot->registers, host_processor->go_goroutine_register, &address)
            ? goroutine_follower_slot(follower, address)
            : NULL;
    if (slot && *leaf.name && !leaf.is_assembly)
        return slot;
    uint64_t sp = snapshot->registers.values[REGISTER_SP], outer = leave_system_stack(snapshot);
    if (slot && sp >= slot->stack_low && sp < slot->stack_high)
        return slot;
    for (size_t i = 0; follower->slots.count < MAX_SEARCHED_SLOTS && i < follower->slots.count;
         i++) {
        slot = &follower->slots.items[i];
        uint64_t size = slot->stack_high - slot->stack_low;
        if (sp - slot->stack_low < size || outer - slot->stack_low < size)
            return slot;
    }
    return NULL;
}

/* A context.valueCtx. Every other context in the standard library also begins with its parent. */
struct value_context {
    uint64_t parent_type, parent;
    uint64_t key_type, key;
    uint64_t value_type, value;
};

/* The labels that the context at the address itself holds, or 0. */
static uint64_t labels_in(const struct go_process *process, uint64_t address)
{
    const struct go_types types = {.file = &go_process_module(process)->file,
                                   .base = process->layout->type_names};
    struct value_context context;
    return go_read(process, address, &context, sizeof context) &&
                   text_is(go_type_name(&types, context.value_type - process->bias),
                           "*pprof.labelMap")
               ? context.value
               : 0;
}

static bool inherits(const struct go_process *process, uint64_t address, uint64_t labels)
{
    struct value_context context = {.parent = address};
    for (int depth = 0; depth < MAX_CONTEXT_DEPTH; depth++) {
        if (!go_read(process, context.parent, &context, sizeof context))
            return false;
        if (context.value == labels)
            return true;
    }
    return false;
}

/* The innermost call of pprof.Do that is running its function, or NULL. */
static const struct frame_extent *find_labelling_call(const struct go_process *process,
                                                      const struct unwind_trail *trail)
{
    const struct go_runtime_layout *layout = process->layout;
    for (size_t i = 1; i + 1 < trail->extents.count; i++) {
        const struct frame_extent *extent = &trail->extents.items[i];
        if (extent->pc - process->bias - layout->labelling.start < layout->labelling.size &&
            !HAS_PREFIX(go_process_function(process, extent[-1].pc).name, "runtime/pprof.",
                        "runtime.morestack"))
            return extent;
    }
    return NULL;
}

/* A caller that frame pointers skip is put back among the frames, but has no extent of its own. */
static bool lacks_labelling_call(const struct go_process *process, const code_frame_vector *frames,
                                 const struct unwind_trail *trail)
{
    const struct go_runtime_layout *layout = process->layout;
    int lacking = 0;
    vector_each (frame, frames)
        lacking += frame->module && frame->module->is_go &&
                   frame->address - layout->labelling.start < layout->labelling.size;
    vector_each (extent, &trail->extents)
        lacking -= extent->pc - process->bias - layout->labelling.start < layout->labelling.size;
    return lacking > 0;
}

static uint64_t hash_labelling(const struct unwind_trail *trail, const struct frame_extent *call,
                               uint64_t labels)
{
    for (; call <= &vector_last(&trail->extents); call++)
        labels = hash_pair(labels, call->pc);
    return labels;
}

/* False if they cannot be told. */
static bool find_labels(struct goroutine_follower *follower, struct goroutine_slot *slot,
                        const struct snapshot *snapshot, const struct unwind_trail *trail,
                        const struct frame_extent *call, uint64_t *labels)
{
    struct go_process *process = follower->process;
    const struct slot_reading *before = &slot->earlier, *after = &slot->latest;
    bool have_stayed = before->id == after->id && before->labels == after->labels;
    *labels = after->labels;
    if (!call)
        return have_stayed || (!before->labels && !after->labels);
    /* The call's first argument is the context that it goes back to: a type, and then a pointer. */
    uint64_t slot_offset = process->layout->labelling.context, own_context, outer_context;
    if (!slot_offset || call[1].sp <= call->sp + slot_offset ||
        !snapshot_read(snapshot, call->sp + slot_offset, &own_context) ||
        !snapshot_read(snapshot, call[1].sp + GO_ARGUMENTS_OFFSET + WORD, &outer_context))
        return have_stayed && *labels &&
               hash_labelling(trail, call, *labels) == slot->proved_labels;
    uint64_t own = labels_in(process, own_context);
    /* A call that lasts outlives its context. But the lasting one may be a call around this one. */
    if (have_stayed && *labels && (own == *labels || !inherits(process, outer_context, *labels))) {
        slot->proved_labels = hash_labelling(trail, call, *labels);
        return true;
    }
    /* The sample may be of the end of a call that had outlived its context. */
    if (own != before->labels && hash_labelling(trail, call, before->labels) == slot->proved_labels)
        return false;
    /* Or of one that was running at the first reading, whose context an earlier collection freed.
     */
    if (before->labels && own != before->labels &&
        before->collections_before_labels != before->collections &&
        !inherits(process, outer_context, before->labels))
        return false;
    /* Their context may have been freed since, and another be in its place. */
    *labels = own;
    return own && before->collections == process->collections;
}

/*
 * Labels that were in use at the sample last until a collection has ended, or for as long as their
 * goroutine has them. That can only be checked after they are read. False if they may have gone.
 */
static bool add_lasting_labels(struct goroutine_follower *follower,
                               const struct goroutine_slot *slot, uint64_t labels,
                               struct buffer *pairs)
{
    struct go_process *process = follower->process;
    struct text read = go_labels_read(&follower->sites.labels, process, labels);
    struct goroutine now;
    if (!labels ||
        (go_process_refresh(process) && slot->earlier.collections == process->collections) ||
        (slot->earlier.labels == labels && goroutine_read(process, slot->address, &now) &&
         now.id == slot->earlier.id && now.labels == labels)) {
        buffer_add_text(pairs, read);
        return true;
    }
    /* The next set at that address would otherwise be given what was read. */
    label_cache_forget(&follower->sites.labels, labels);
    return false;
}

void go_tag_running(struct goroutine_follower *follower, const struct taken_sample *sample,
                    const code_frame_vector *frames, const struct unwind_trail *trail,
                    struct goroutine_tags *tags)
{
    struct go_process *process = follower->process;
    if (!frames->count || (!trail->is_truncated && go_frames_are_runtimes(frames)))
        return;
    struct goroutine_slot *slot = find_slot(follower, sample->snapshot, frames);
    const struct frame_extent *call = find_labelling_call(process, trail);
    struct goroutine goroutine;
    if (slot && slot->latest.began_ns <= sample->time_ns) {
        int64_t now_ns = monotonic_ns();
        if (goroutine_read(process, slot->address, &goroutine) && go_process_refresh(process))
            goroutine_slot_note(slot, process, &goroutine, now_ns, monotonic_ns());
    }
    bool is_between = slot && slot->earlier.ended_ns && slot->earlier.ended_ns <= sample->time_ns &&
                      sample->time_ns < slot->latest.began_ns;
    bool is_same = is_between && slot->earlier.id == slot->latest.id;
    tags->id = is_same ? slot->latest.id : 0;
    goroutine_sites_describe(&follower->sites, is_same ? slot->creator : 0, frames, &tags->pairs);
    uint64_t labels;
    /* A short call of pprof.Do may be among the frames that are missing. */
    bool may_hide_call = !call && trail->is_truncated && process->layout->labelling.size;
    bool is_known = is_between && !may_hide_call && !lacks_labelling_call(process, frames, trail) &&
                    find_labels(follower, slot, sample->snapshot, trail, call, &labels) &&
                    add_lasting_labels(follower, slot, labels, &tags->pairs);
    if (!is_known && (call || follower->sites.labels.sets.entries))
        buffer_add_text(&tags->pairs, UNKNOWN_LABELS);
}

void go_tag_blocked(struct goroutine_follower *follower, pid_t tid, code_frame_vector *frames,
                    enum truncation *truncation, struct goroutine_tags *tags)
{
    struct go_process *process = follower->process;
    bool has_go = false;
    vector_each (frame, frames)
        has_go |= *go_frame_function(*frame).name != '\0';
    uint64_t address = has_go && !go_frames_are_runtimes(frames)
                           ? go_threads_goroutine(&follower->threads, process, tid)
                           : 0;
    struct goroutine goroutine;
    if (!address || !goroutine_read(process, address, &goroutine))
        return;
    /* C runs on the thread's stack, and its Go callers are on the goroutine's. */
    if (*truncation && goroutine.state == GOROUTINE_IN_CALL &&
        strcmp(go_frame_function(vector_last(frames)).name, "runtime.asmcgocall") == 0) {
        const struct goroutine_site *site =
            goroutine_follower_read_site(follower, address, &goroutine);
        vector_append(frames, site->frames.items, site->frames.count);
        *truncation = site->truncation;
    }
    tags->id = goroutine.id;
    goroutine_sites_describe(&follower->sites, goroutine.creator, frames, &tags->pairs);
    buffer_add_text(&tags->pairs,
                    go_labels_read(&follower->sites.labels, process, goroutine.labels));
}

bool go_wait_is_runtimes(struct goroutine_follower *follower, pid_t tid,
                         const code_frame_vector *frames)
{
    vector_each (frame, frames) {
        if (frame->module)
            return go_frames_are_runtimes(frames);
        if (frame->address == MARKER_UNREADABLE)
            return false;
    }
    /* What has no stack is most likely the scheduler's, which naps thousands of times a second. */
    return !follower || go_threads_has(&follower->threads, follower->process, tid);
}
