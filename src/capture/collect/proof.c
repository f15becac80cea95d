#include "capture/collect/proof.h"

#include "base/clock.h"
#include "unwind/walk.h"

enum {
    /* All that the anchor's guard can cost while the recorder is not looking: about 1 ms. */
    ANCHOR_HITS = 200,
    /* With more, the ring would hold too few hits. */
    LARGEST_HIT_COPY = 4 << 10,
    /* The code that guards slow may have one sample in this many, and a few more by chance. */
    SLOWED_SHARE = 10,
    SLOWED_BY_CHANCE = 8,
};

static bool follows(const struct guard_plan *plan)
{
    return plan->guards_entry && plan->first == plan->anchor;
}

/* Not for a proof that follows, whose stack may no longer be the plan's. */
static const struct outer_frame *anchor_of(const struct proof *proof)
{
    return &proof->stack.frames.items[proof->plan.anchor];
}

/* Enough of the stack for the anchor's callers and for others like them, or 0 if that is much. */
static uint32_t size_of_hit_copy(const struct proof *proof)
{
    uint64_t size = vector_last(&proof->stack.frames).extent.sp - anchor_of(proof)->extent.cfa;
    return size < LARGEST_HIT_COPY
               ? (uint32_t)LESSER(2 * (size / WORD + 1) * WORD, (uint64_t)LARGEST_HIT_COPY)
               : 0;
}

uint64_t proof_guard(struct proof *proof, pid_t tid)
{
    struct guard_plan *plan = &proof->plan;
    module_retain(plan->module);
    for (size_t i = 0; i < plan->guard_count; i++) {
        bool is_entry = i == 0 && plan->guards_entry;
        if (!breakpoint_open(&proof->guards[i], tid, plan->guards[i], is_entry ? ANCHOR_HITS : 1,
                             is_entry ? size_of_hit_copy(proof) : 0)) {
            plan->guard_count = i;
            return plan->guards[i];
        }
    }
    proof->guarded_ns = proof->used_ns = monotonic_ns();
    proof->holds_from_ns = plan->guard_count ? INT64_MAX : 0;
    return 0;
}

static bool is_in_anchors_function(const struct proof *proof, struct code_frame frame)
{
    const struct guard_plan *plan = &proof->plan;
    return frame.module == plan->module && frame.address >= plan->function.start &&
           frame.address < plan->function.end;
}

/* It takes the stack. */
static void replace_stack(struct proof *proof, struct outer_stack stack, int64_t time_ns)
{
    outer_stack_deinit(&proof->stack);
    proof->stack = stack;
    proof->holds_from_ns = time_ns;
    proof->returned_cfa = 0;
}

static bool take_whole(struct proof *proof, int64_t time_ns, struct placed_frames whole)
{
    struct outer_stack stack = {0};
    if (whole.trail->extents.count != whole.frames->count ||
        !outer_stack_add(&stack, whole.frames, whole.trail)) {
        outer_stack_deinit(&stack);
        return false;
    }
    replace_stack(proof, stack, time_ns);
    return true;
}

static bool has_anchors_callers(const struct proof *proof, const code_frame_vector *frames)
{
    const struct outer_frame *anchor = anchor_of(proof);
    if (frames->count != proof->stack.frames.count - proof->plan.anchor)
        return false;
    for (size_t i = 1; i < frames->count; i++)
        if (frames->items[i].module != anchor[i].code.module ||
            frames->items[i].address != anchor[i].code.address)
            return false;
    return true;
}

/* For a hit on the anchor's entry. False if the proof ends there. */
static bool note_entry(struct proof *proof, const struct process *process,
                       struct breakpoint_hit *hit)
{
    uint64_t cfa = hit->snapshot.stack_address + CALL_PUSH_SIZE;
    if (!follows(&proof->plan) && cfa != anchor_of(proof)->extent.cfa)
        return proof->plan.is_placed;
    hit->snapshot.hooks = &process->hooks;
    hit->snapshot.pid = process->pid;
    AUTO_VECTOR code_frame_vector frames = {0};
    struct unwind_trail trail = {.keeps_extents = true};
    bool is_whole = hit->snapshot.stack_size &&
                    !unwind_with_trail(&process->kernel_view, &hit->snapshot, &frames, &trail);
    if (follows(&proof->plan) &&
        !(is_whole && take_whole(proof, hit->time_ns, (struct placed_frames){&frames, &trail})))
        proof->returned_cfa = GREATER(proof->returned_cfa, cfa);
    vector_free(&trail.extents);
    return follows(&proof->plan) || (is_whole && has_anchors_callers(proof, &frames));
}

size_t proof_read_hits(struct proof *proof, const struct process *process, int64_t until_ns,
                       struct buffer *scratch)
{
    size_t count = 0;
    for (size_t i = 0; i < proof->plan.guard_count; i++) {
        struct breakpoint *guard = &proof->guards[i];
        struct breakpoint_hit hit;
        while (!proof->end && breakpoint_next_hit(guard, until_ns, &hit, scratch)) {
            count++;
            proof->last_hit_ns = GREATER(proof->last_hit_ns, hit.time_ns);
            if (i == 0 && proof->plan.guards_entry && !hit.is_last &&
                note_entry(proof, process, &hit))
                continue;
            proof->end =
                hit.is_last && guard->capacity > 1 ? PROOF_HIT_TOO_OFTEN : PROOF_MET_OTHER_CALLER;
            proof->ended_by = guard->address;
        }
    }
    proof->hits += count;
    return count;
}

void proof_note_pc(struct proof *proof, uint64_t pc)
{
    proof->slowed_score -= proof->slowed_score > 0;
    for (size_t i = 0; i < proof->plan.guard_count; i++) {
        if (!breakpoint_slows(&proof->guards[i], pc))
            continue;
        proof->slowed_score += SLOWED_SHARE;
        if (proof->slowed_score > SLOWED_BY_CHANCE * SLOWED_SHARE) {
            proof->end = PROOF_SLOWED_HOT_CODE;
            proof->ended_by = proof->guards[i].address;
        }
        return;
    }
}

/* At its first instruction, a function may have been called without having hit its guard yet. */
static const struct outer_frame *find_anchor(const struct proof *proof, struct code_frame sampled,
                                             uint64_t cfa)
{
    if (!is_in_anchors_function(proof, sampled) || sampled.address == proof->plan.function.start)
        return NULL;
    const struct outer_frame *frame = outer_stack_find(&proof->stack, cfa);
    bool is_anchor = follows(&proof->plan) ? frame && cfa > proof->returned_cfa &&
                                                 is_in_anchors_function(proof, frame->code)
                                           : frame == anchor_of(proof);
    return is_anchor ? frame : NULL;
}

static const struct outer_frame *find_below_anchor(const struct proof *proof,
                                                   struct code_frame sampled, uint64_t cfa)
{
    const struct outer_frame *frame = outer_stack_find(&proof->stack, cfa);
    /* A hook that came since may have moved a guarded call. */
    if (!frame || frame < &proof->stack.frames.items[proof->plan.first] ||
        frame >= anchor_of(proof) || sampled.module != frame->code.module ||
        sampled.module->thunks.steps.count)
        return NULL;
    return sampled.address == frame->code.address ||
                   function_of_frame(sampled).start == function_of_frame(frame->code).start
               ? frame
               : NULL;
}

const struct outer_frame *proof_find(const struct proof *proof, struct placed_frames sample)
{
    const struct unwind_trail *trail = sample.trail;
    struct code_frame last = vector_last(sample.frames);
    const struct outer_frame *found = find_anchor(proof, last, trail->last.cfa);
    if (!found && !follows(&proof->plan))
        found = find_below_anchor(proof, last, trail->last.cfa);
    if (trail->extents.count == sample.frames->count)
        for (size_t i = sample.frames->count - 1; !found && i--;)
            found = find_anchor(proof, sample.frames->items[i], trail->extents.items[i].cfa);
    return found;
}

void proof_note_whole(struct proof *proof, int64_t time_ns, struct placed_frames sample)
{
    if (!follows(&proof->plan) || time_ns < proof->guarded_ns)
        return;
    vector_each (frame, sample.frames) {
        if (is_in_anchors_function(proof, *frame)) {
            take_whole(proof, time_ns, sample);
            return;
        }
    }
}

static bool has_same_guards(const struct guard_plan *left, const struct guard_plan *right)
{
    return left->guard_count == right->guard_count && follows(left) == follows(right) &&
           left->module == right->module && left->function.start == right->function.start &&
           left->is_placed == right->is_placed &&
           memcmp(left->guards, right->guards, left->guard_count * sizeof *left->guards) == 0;
}

/* The hits so far were held against the old stack's callers, so the new one must have the same. */
static bool has_same_anchor(const struct proof *proof, const struct outer_stack *stack,
                            size_t anchor)
{
    size_t count = stack->frames.count - anchor;
    if (proof->stack.frames.count - proof->plan.anchor != count)
        return false;
    for (size_t i = 1; i < count; i++) {
        struct frame_extent known = anchor_of(proof)[i].extent;
        struct frame_extent read = stack->frames.items[anchor + i].extent;
        if (known.pc != read.pc || known.sp != read.sp)
            return false;
    }
    return true;
}

/* If not, it is of other calls under the same guards, and the samples of these would be lost. */
static bool reaches_first(const struct proof *proof, const struct outer_stack *stack)
{
    const struct outer_frame *first = &proof->stack.frames.items[proof->plan.first];
    const struct outer_frame *same = outer_stack_find(stack, first->extent.cfa);
    return same && function_of_frame(same->code).start == function_of_frame(first->code).start;
}

bool proof_note_read(struct proof *proof, const struct outer_stack *stack,
                     const struct guard_plan *plan, int64_t sampled_ns, int64_t read_ns)
{
    if (!has_same_guards(&proof->plan, plan))
        return false;
    bool is_new = proof->holds_from_ns == INT64_MAX;
    if (!follows(plan) &&
        !(has_same_anchor(proof, stack, plan->anchor) && (is_new || reaches_first(proof, stack))))
        return false;
    /* A hit that was taken in after the sample would not count against the new stack. */
    if (plan->guard_count &&
        (sampled_ns < proof->guarded_ns || (follows(plan) && sampled_ns < proof->last_hit_ns)))
        return true;
    replace_stack(proof, outer_stack_copy(stack), plan->guard_count ? read_ns : 0);
    proof->plan = *plan;
    return true;
}

size_t proof_deinit(struct proof *proof)
{
    size_t unread_hits = 0;
    for (size_t i = 0; i < proof->plan.guard_count; i++)
        unread_hits += breakpoint_close(&proof->guards[i]);
    outer_stack_deinit(&proof->stack);
    module_release(proof->plan.module);
    return unread_hits;
}
