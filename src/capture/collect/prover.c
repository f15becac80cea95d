#include "capture/collect/prover.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/debug_log.h"

enum {
    MAX_PROOFS = 8,
    MAX_GUARDS_IN_ALL = 256, /* as each takes a descriptor */
    /* Setting a guard and removing it interrupt the thread a few times. */
    HITS_FOR_A_GUARD = 4,
    /* A proof that completed this many samples was worth its guards. */
    USEFUL_SAMPLES_IF_CALLER_CHANGED = 2, /* that costs the thread a single hit */
    USEFUL_SAMPLES_IF_HIT_OFTEN = 8,
    USEFUL_SAMPLES_IF_SLOWED = 100,
};

/* A hit costs the thread about 6 µs, which is 2% of this. */
#define CREDIT_FOR_A_HIT_NS (300 * MICROSECOND)
#define LARGEST_CREDIT_NS (250 * MILLISECOND)
#define FIRST_SETBACK_NS (2 * MILLISECOND)
#define HOT_SETBACK_NS (64 * MILLISECOND)
#define LONGEST_SETBACK_NS SECOND
#define RETRY_STEP_NS (20 * MICROSECOND)
#define LONGEST_RETRY_NS (20 * MILLISECOND)
/* A proof keeps its guards from a new one for the first time, and is kept at all for the second. */
#define IN_USE_NS (10 * MILLISECOND)
#define KEPT_NS (2 * SECOND)

static void spend(struct prover *prover, size_t hits)
{
    prover->spent_until_ns = GREATER(prover->spent_until_ns, monotonic_ns() - LARGEST_CREDIT_NS) +
                             (int64_t)hits * CREDIT_FOR_A_HIT_NS;
}

static bool has_credit(const struct prover *prover)
{
    return prover->spent_until_ns < monotonic_ns();
}

static void set_back(struct prover *prover, uint64_t guard, int64_t least_ns, bool was_useful)
{
    int64_t now_ns = monotonic_ns(), delay_ns = least_ns;
    size_t kept = 0;
    vector_each (setback, &prover->setbacks) {
        if (setback->guard == guard)
            delay_ns = LESSER(GREATER(2 * setback->delay_ns, least_ns), LONGEST_SETBACK_NS);
        else if (now_ns < setback->until_ns + LONGEST_SETBACK_NS)
            prover->setbacks.items[kept++] = *setback;
    }
    prover->setbacks.count = kept;
    if (!was_useful)
        vector_push(&prover->setbacks,
                    {.guard = guard, .until_ns = now_ns + delay_ns, .delay_ns = delay_ns});
}

static void remove_proof(struct prover *prover, struct proof *proof)
{
    prover->commons->guard_count -= proof->plan.guard_count;
    spend(prover, proof_deinit(proof));
    *proof = prover->proofs.items[--prover->proofs.count];
}

static void end_proof(struct prover *prover, struct proof *proof)
{
    static const char *const reasons[] = {
        [PROOF_MET_OTHER_CALLER] = "saw another caller",
        [PROOF_HIT_TOO_OFTEN] = "was hit too often",
        [PROOF_SLOWED_HOT_CODE] = "lay among hot code",
    };
    DEBUG_LOG(DEBUG_UNWIND, "thread %d: the guard at 0x%" PRIx64 " %s, after %zu sample(s)",
              prover->tid, proof->ended_by, reasons[proof->end], proof->samples);
    size_t enough = proof->end == PROOF_SLOWED_HOT_CODE ? USEFUL_SAMPLES_IF_SLOWED
                    : proof->end == PROOF_HIT_TOO_OFTEN ? USEFUL_SAMPLES_IF_HIT_OFTEN
                                                        : USEFUL_SAMPLES_IF_CALLER_CHANGED;
    set_back(prover, proof->ended_by,
             proof->end == PROOF_MET_OTHER_CALLER ? FIRST_SETBACK_NS : HOT_SETBACK_NS,
             proof->samples >= enough);
    remove_proof(prover, proof);
}

/* Looking at a guard that has no ring costs the thread, so that waits until a sample needs it. */
static bool has_rings(const struct proof *proof)
{
    for (size_t i = 0; i < proof->plan.guard_count; i++)
        if (!proof->guards[i].ring)
            return false;
    return true;
}

static void read_hits(struct prover *prover, const struct process *process, int64_t until_ns,
                      bool is_needed)
{
    for (size_t i = prover->proofs.count; i--;) {
        struct proof *proof = &prover->proofs.items[i];
        if (is_needed || has_rings(proof))
            spend(prover, proof_read_hits(proof, process, until_ns, &prover->commons->scratch));
        if (proof->end)
            end_proof(prover, proof);
    }
}

void prover_note_pc(struct prover *prover, uint64_t pc)
{
    for (size_t i = prover->proofs.count; i--;) {
        proof_note_pc(&prover->proofs.items[i], pc);
        if (prover->proofs.items[i].end)
            end_proof(prover, &prover->proofs.items[i]);
    }
}

static void keep_as_origin(struct prover *prover, int64_t time_ns, struct placed_frames sample)
{
    const struct unwind_trail *trail = sample.trail;
    outer_stack_deinit(&prover->origin);
    if (!outer_stack_add(&prover->origin, sample.frames, trail))
        outer_stack_deinit(&prover->origin);
    prover->origin_trail = (struct unwind_trail){
        .last = trail->last, .registers = trail->registers, .interrupted = trail->interrupted};
    prover->origin_ns = time_ns;
}

static uint32_t add_callers(struct proof *proof, struct placed_frames sample, struct batch *batch)
{
    struct outer_frame *last = outer_stack_find(&proof->stack, sample.trail->last.cfa);
    if (!last || sample.frames->count + (size_t)(&vector_last(&proof->stack.frames) - last) >
                     MAX_UNWOUND_FRAMES)
        return 0;
    return outer_stack_add_callers(&proof->stack, last, batch);
}

uint32_t prover_note_short(struct prover *prover, const struct process *process, int64_t time_ns,
                           struct placed_frames sample, struct batch *batch)
{
    read_hits(prover, process, time_ns, true);
    /* The innermost gets the credit, as it would serve the others' samples too. */
    struct proof *best = NULL;
    uint64_t best_cfa = UINT64_MAX;
    bool is_early = false;
    vector_each (proof, &prover->proofs) {
        const struct outer_frame *shared = proof_find(proof, sample);
        if (shared && time_ns < proof->holds_from_ns) {
            is_early |= proof->holds_from_ns != INT64_MAX || time_ns < proof->guarded_ns;
        } else if (shared && shared->extent.cfa < best_cfa) {
            best = proof;
            best_cfa = shared->extent.cfa;
        }
    }
    if (best) {
        best->used_ns = time_ns;
        best->samples++;
        prover->vain_reads = prover->next_read_ns = 0;
        return add_callers(best, sample, batch);
    }
    entrance_cache_want(&prover->commons->entrances, vector_last(sample.frames).module);
    if (!is_early && time_ns >= prover->next_read_ns)
        keep_as_origin(prover, time_ns, sample);
    return 0;
}

void prover_note_whole(struct prover *prover, const struct process *process, int64_t time_ns,
                       struct placed_frames sample)
{
    read_hits(prover, process, time_ns, false);
    vector_each (proof, &prover->proofs)
        proof_note_whole(proof, time_ns, sample);
}

static void end_dearest_proof(struct prover *prover)
{
    struct proof *dearest = NULL;
    vector_each (proof, &prover->proofs)
        if (proof->hits && (!dearest || proof->hits * (dearest->samples + 1) >
                                            dearest->hits * (proof->samples + 1)))
            dearest = proof;
    if (!dearest)
        return;
    dearest->end = PROOF_HIT_TOO_OFTEN;
    dearest->ended_by = dearest->guards[0].address;
    end_proof(prover, dearest);
}

void prover_keep_up(struct prover *prover, const struct process *process, int64_t until_ns)
{
    read_hits(prover, process, until_ns, false);
    /* One for each debt, as the others may be affordable without it. */
    if (!has_credit(prover) && !prover->was_in_debt)
        end_dearest_proof(prover);
    prover->was_in_debt = !has_credit(prover);
    for (size_t i = prover->proofs.count; i--;) {
        struct proof *proof = &prover->proofs.items[i];
        if (until_ns > proof->used_ns + KEPT_NS)
            remove_proof(prover, proof);
        else if (proof->plan.guards_entry && has_credit(prover))
            breakpoint_renew(proof->guards);
    }
}

static bool has_only_cost(const struct proof *proof)
{
    return proof->hits && !proof->samples;
}

static bool is_less_needed(const struct proof *left, const struct proof *right)
{
    return (COMPARE(has_only_cost(right), has_only_cost(left))
                ?: COMPARE(left->used_ns, right->used_ns)) < 0;
}

/* Removes the proofs that are least needed. False if that would take one that is in use. */
static bool make_room(struct prover *prover, size_t guards)
{
    for (;;) {
        size_t taken = 0;
        vector_each (proof, &prover->proofs)
            taken += proof->plan.guard_count;
        bool is_full = prover->proofs.count == MAX_PROOFS;
        if (taken + guards <= BREAKPOINTS_PER_THREAD && !is_full)
            return prover->commons->guard_count + guards <= MAX_GUARDS_IN_ALL;
        struct proof *least = NULL;
        vector_each (proof, &prover->proofs)
            if ((is_full || proof->plan.guard_count) && (!least || is_less_needed(proof, least)))
                least = proof;
        if (!least || (least->samples && prover->origin_ns < least->used_ns + IN_USE_NS))
            return false;
        remove_proof(prover, least);
    }
}

static void add_proof(struct prover *prover, const struct guard_plan *plan)
{
    if ((plan->guard_count && !has_credit(prover)) || !make_room(prover, plan->guard_count))
        return;
    struct proof proof = {.stack = outer_stack_copy(&prover->origin), .plan = *plan};
    spend(prover, HITS_FOR_A_GUARD * plan->guard_count);
    uint64_t refused = proof_guard(&proof, prover->tid);
    DEBUG_LOG(DEBUG_UNWIND,
              "thread %d: %s %zu guard(s) for %zu frame(s) up to the anchor at %s+0x%" PRIx64,
              prover->tid, refused ? "cannot set" : "set", plan->guard_count,
              plan->anchor - plan->first + 1, plan->module->path, plan->function.start);
    if (refused) {
        set_back(prover, refused, HOT_SETBACK_NS, false);
        proof_deinit(&proof);
        return;
    }
    prover->commons->guard_count += plan->guard_count;
    vector_push(&prover->proofs, proof);
}

static void prove_origin(struct prover *prover, const struct process *process)
{
    CLEANUP(map_deinit) struct map avoided = {0};
    struct guard_request request = {
        .stack = &prover->origin,
        .last_sampled = prover->origin.frames.count - 1,
        .entrances = entrance_cache_get(&prover->commons->entrances,
                                        vector_last(&prover->origin.frames).code.module),
        .avoided = &avoided};
    if (!outer_stack_read_rest(&prover->origin, process, &prover->origin_trail, &prover->read_size,
                               &prover->commons->scratch))
        return;
    int64_t read_ns = monotonic_ns();
    vector_each (setback, &prover->setbacks)
        if (read_ns < setback->until_ns)
            map_insert(&avoided, setback->guard);
    struct guard_plan plan;
    if (!guard_plan_make(&plan, &request))
        return;
    vector_each (proof, &prover->proofs)
        if (proof_note_read(proof, &prover->origin, &plan, prover->origin_ns, read_ns))
            return;
    add_proof(prover, &plan);
}

/* New guards prove nothing until the stack has been read under them. */
static bool has_new_guards(const struct prover *prover, int64_t now_ns)
{
    vector_each (proof, &prover->proofs)
        if (proof->holds_from_ns == INT64_MAX && now_ns < proof->guarded_ns + IN_USE_NS)
            return true;
    return false;
}

void prover_read(struct prover *prover, const struct process *process)
{
    if (!prover->origin.frames.count ||
        entrance_cache_is_imminent(&prover->commons->entrances,
                                   vector_last(&prover->origin.frames).code.module))
        return;
    prove_origin(prover, process);
    outer_stack_deinit(&prover->origin);
    /* A read often meets frames that have just returned, so the first few follow at once. */
    int64_t now_ns = monotonic_ns();
    int64_t rest_ns =
        LESSER(prover->vain_reads * prover->vain_reads * RETRY_STEP_NS, LONGEST_RETRY_NS);
    prover->next_read_ns = has_new_guards(prover, now_ns) ? now_ns : now_ns + rest_ns;
    prover->vain_reads++;
}

void prover_forget_batch(struct prover *prover)
{
    vector_each (proof, &prover->proofs)
        outer_stack_forget_ids(&proof->stack);
}

void prover_deinit(struct prover *prover)
{
    while (prover->proofs.count)
        remove_proof(prover, prover->proofs.items);
    vector_free(&prover->proofs);
    vector_free(&prover->setbacks);
    outer_stack_deinit(&prover->origin);
}
