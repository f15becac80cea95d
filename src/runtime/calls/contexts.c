#include "runtime/calls/contexts.h"

#include "runtime/calls/shadow.h"
#include "runtime/core/event_writer.h"

enum {
    FIRST_SUSPENDED_CALLS = 1 << 10,
    MAX_SUSPENDED_CALLS = 1 << 20,
    BUCKET_BITS = 16
};

/* Shared by all threads, as a coroutine may resume on another. Index 0 means none. */
static struct suspended_call {
    struct shadow_entry entry;
    uint64_t event;
    uint64_t left_at;
    uint32_t inner;      /* its callee; or the next free item */
    uint32_t next_stack; /* in its bucket */
} * suspended;
static uint32_t suspended_capacity;
static uint32_t *buckets; /* NULL until a call is suspended */
static uint32_t first_free;
static uint32_t last_used;
static atomic_bool is_locked;
static atomic_bool has_switched;

static bool make_room(void)
{
    if (last_used + 1 < suspended_capacity)
        return true;
    uint32_t capacity = suspended_capacity ? 2 * suspended_capacity : FIRST_SUSPENDED_CALLS;
    buckets = buckets ?: machine_map_private(sizeof *buckets << BUCKET_BITS);
    if (!buckets || capacity > MAX_SUSPENDED_CALLS ||
        !machine_grow_private(&suspended, suspended_capacity * sizeof *suspended,
                              capacity * sizeof *suspended))
        return false;
    suspended_capacity = capacity;
    return true;
}

static uint32_t allocate(void)
{
    uint32_t index = first_free;
    if (index)
        first_free = suspended[index].inner;
    else if (make_room())
        index = ++last_used;
    return index;
}

/* Frees the item, and returns its callee. */
static uint32_t release(uint32_t index)
{
    uint32_t inner = suspended[index].inner;
    suspended[index].inner = first_free;
    first_free = index;
    return inner;
}

static uint32_t *bucket_of(uint64_t left_at)
{
    return &buckets[left_at * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)];
}

/* Removes the stack that was suspended at `left_at`. Returns its outermost call, or 0. */
static uint32_t take_stack(uint64_t left_at)
{
    if (!buckets)
        return 0;
    uint32_t *link = bucket_of(left_at);
    while (*link && suspended[*link].left_at != left_at)
        link = &suspended[*link].next_stack;
    uint32_t found = *link;
    if (found)
        *link = suspended[found].next_stack;
    return found;
}

/* Suspends the calls above the last marker. If `left_at` is 0 they cannot resume, and are ended. */
static void leave_stack(uint64_t left_at)
{
    for (uint32_t abandoned = left_at ? take_stack(left_at) : 0; abandoned;)
        abandoned = release(abandoned);
    uint32_t outermost = 0;
    while (shadow.top->sp != NOT_A_CALL) {
        uint32_t index = left_at ? allocate() : 0;
        if (!index) {
            shadow_end(EVENT_UNWOUND);
            continue;
        }
        struct shadow_entry entry = *shadow.top--;
        bool is_open = !(entry.flags & CALL_WAS_LOST);
        uint64_t event = is_open && shadow_is_in_step()
                             ? event_write(&(struct event){.kind = EVENT_CALL_SUSPEND})
                             : 0;
        shadow.unwritten_ends += is_open && !event;
        suspended[index] = (struct suspended_call){
            .entry = entry, .event = event, .left_at = left_at, .inner = outermost};
        outermost = index;
    }
    if (outermost) {
        suspended[outermost].next_stack = *bucket_of(left_at);
        *bucket_of(left_at) = outermost;
    }
}

static void resume_stack(uint32_t index)
{
    for (; index; index = release(index)) {
        const struct suspended_call *call = &suspended[index];
        if (!shadow_make_room())
            continue;
        *++shadow.top = call->entry;
        if (!call->event || !shadow_is_in_step() ||
            !event_write(&(struct event){.kind = EVENT_CALL_RESUME,
                                         .operands[OPERAND_REFERENCE] = call->event}))
            shadow.top->flags |= CALL_WAS_LOST;
    }
}

struct stack_switch {
    uint64_t from;
    uint64_t to;
};

/*
 * A coroutine's calls are pushed above those of its resumer, with a marker in between. So a switch
 * to a stack that has a marker pops back to it, and any other switch pushes.
 */
static void follow_switch(struct stack_switch move)
{
    const struct shadow_entry *target = shadow.top;
    while (target > shadow.bottom && (target->sp != NOT_A_CALL || target->left_at != move.to))
        target--;
    if (target > shadow.bottom) {
        while (shadow.top >= target) {
            leave_stack(move.from);
            move.from = shadow.top->left_at;
            shadow_end(EVENT_UNWOUND);
        }
        return;
    }
    uint32_t resumed = take_stack(move.to);
    if (move.from && shadow_make_room()) {
        *++shadow.top = (struct shadow_entry){.sp = NOT_A_CALL, .left_at = move.from};
        shadow.depth_zero++;
    }
    while (!move.from && shadow.top->sp != NOT_A_CALL &&
           (resumed || shadow_is_deeper(shadow.top->sp, move.to)))
        shadow_end(EVENT_UNWOUND);
    resume_stack(resumed);
}

static void switch_apart(void *move)
{
    while (atomic_exchange(&is_locked, true))
        SYSTEM_CALL(sched_yield);
    follow_switch(*(struct stack_switch *)move);
    is_locked = false;
}

void contexts_switch(uint64_t from, uint64_t to)
{
    has_switched = true;
    shadow_run_apart(switch_apart, &(struct stack_switch){.from = from, .to = to});
}

void contexts_note_signal_stack(const stack_t *stack)
{
    stack_t copy;
    if (!stack || machine_read_safely(&copy, (uintptr_t)stack, sizeof copy) != sizeof copy)
        return;
    shadow.signal_stack = (uintptr_t)copy.ss_sp;
    shadow.signal_stack_size = copy.ss_flags & SS_DISABLE ? 0 : copy.ss_size;
}

void contexts_note_unseen_switch(void)
{
    has_switched = true;
    connection_report(TROUBLE_STACK_SWITCHED);
}

bool contexts_may_hide_calls(void)
{
    return has_switched;
}

void contexts_forget(void)
{
    /*
     * If the lock was held at a fork, an mremap may have been under way, so the arrays are leaked.
     */
    if (!is_locked && buckets)
        SYSTEM_CALL(munmap, buckets, sizeof *buckets << BUCKET_BITS);
    if (!is_locked && suspended)
        SYSTEM_CALL(munmap, suspended, suspended_capacity * sizeof *suspended);
    buckets = NULL;
    suspended = NULL;
    suspended_capacity = first_free = last_used = 0;
    is_locked = false;
}
