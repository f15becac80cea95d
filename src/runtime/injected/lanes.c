#include "runtime/injected/lanes.h"

#include <errno.h>

#include "runtime/calls/contexts.h"
#include "runtime/injected/machine.h"

enum {
    THREAD_BLOCK_WORDS = 256 /* of 32 bits: libc keeps the thread's id within these */
};

struct lane_link lane_links[LANE_LINKS];
struct lane lanes[LANES];
struct go_layout go_layout;

static _Atomic uint32_t lanes_used;
static struct shadow_entry no_calls = {NOT_A_CALL};
static struct lane stopped_lane = {
    .calls = {.top = &no_calls, .depth_zero = &no_calls, .is_stopped = true}};

static bool try_hold(struct lane *lane, uint64_t holder, uint64_t key)
{
    return lane->holder == holder && atomic_compare_exchange_strong(&lane->holder, &holder, key);
}

static bool was_abandoned(const struct lane *lane)
{
    return lane->tid && SYSTEM_CALL(tgkill, connection_owner() >> 32, lane->tid, 0) == -ESRCH;
}

struct lane *lane_take(struct lane_link *link)
{
    uint64_t key = atomic_load_explicit(&link->key, memory_order_relaxed);
    if (link->lane && try_hold(link->lane, 0, key))
        return link->lane;
    for (uint32_t index = 0; index < LANES; index++) {
        if (!try_hold(&lanes[index], 0, key))
            continue;
        for (uint32_t used = lanes_used; used <= index;)
            atomic_compare_exchange_weak(&lanes_used, &used, index + 1);
        return link->lane = &lanes[index];
    }
    for (struct lane *lane = lanes; lane < lanes + LANES; lane++) {
        uint64_t holder = lane->holder;
        uint32_t tid = lane->tid;
        if (was_abandoned(lane) && __sync_bool_compare_and_swap(&lane->tid, tid, 0) &&
            try_hold(lane, holder, key))
            return link->lane = lane;
    }
    connection_report(TROUBLE_NO_LANE);
    return NULL;
}

/* A shadow stands still once its recorder has left, but a return writes over the stub's address. */
static bool holds_stub(uint64_t slot)
{
    uint64_t word = 0;
    machine_read_safely(&word, slot, sizeof word);
    return is_return_stub(word);
}

static uint64_t outermost_slot(const struct shadow_stack *calls)
{
    bool has_calls = calls->bottom && calls->top > calls->bottom && !go_layout.goroutine_offset;
    return !has_calls || (calls->older_stub_slot && holds_stub(calls->older_stub_slot))
               ? calls->older_stub_slot
               : calls->bottom[1].sp;
}

/* Its memory is kept: a signal handler may have interrupted code that still points into it. */
void lane_reset(struct lane *lane)
{
    struct shadow_stack *calls = &lane->calls;
    struct shadow_entry *bottom = calls->bottom ? calls->bottom : &no_calls;
    *calls = (struct shadow_stack){
        .top = bottom,
        .depth_zero = bottom,
        .bottom = calls->bottom,
        .older_stub_slot = outermost_slot(calls),
    };
    lane->ring.owner = lane->ring.stream = lane->ring.fast_limit = 0;
    lane->goroutine = lane->go_thread = lane->last_handover = 0;
    lane->owner = connection_owner();
}

/* A new thread may get the block of one that has ended, and only its id tells them apart. */
static const uint32_t *find_tid_word(uint64_t thread_pointer, uint32_t tid)
{
    const uint32_t *word = (const uint32_t *)thread_pointer;
    const uint32_t *page_end = (const uint32_t *)((thread_pointer | (SESSION_PAGE - 1)) + 1);
    for (const uint32_t *end = word + THREAD_BLOCK_WORDS; word < end; word++) {
        uint32_t probe;
        if (word == page_end && !machine_read_safely(&probe, (uintptr_t)word, sizeof probe))
            break;
        if (*word == tid)
            return word;
    }
    return NULL;
}

static void note_signal_stack(void)
{
    stack_t stack;
    if (SYSTEM_CALL(sigaltstack, NULL, &stack) == 0)
        contexts_note_signal_stack(&stack);
}

static struct lane *adopt_thread(struct lane_link *link, uint64_t key)
{
    bool is_new_process = !connection_owner();
    if (is_new_process && !connection_resume_in_child())
        return &stopped_lane;
    bool had_lane = link->lane && link->lane->holder == key;
    struct lane *lane = had_lane ? link->lane : lane_take(link);
    if (!lane)
        return &stopped_lane;
    uint32_t tid = (uint32_t)machine_thread_id();
    bool is_known = had_lane && lane->tid == tid && lane->owner == connection_owner();
    lane->tid = tid;
    lane->tid_word = find_tid_word(key, tid);
    if (is_new_process && had_lane) {
        lane->owner = connection_owner();
        contexts_resume_in_child();
        shadow_resume_in_child();
    } else if (!is_known) {
        lane_reset(lane);
        note_signal_stack();
    }
    return lane;
}

__attribute__((noinline)) static struct lane *find_lane_slowly(uint64_t key)
{
    struct lane_link *link = injection.is_active ? lane_link_of(key, true) : NULL;
    if (!link || (connection_owner() && !connection_session()))
        return &stopped_lane;
    uint64_t blocked = machine_block_signals();
    struct lane *lane = adopt_thread(link, key);
    machine_restore_signals(blocked);
    return lane;
}

/* The calling thread's, which is a stopped one if it can have none. */
static struct lane *lane_of_thread(void)
{
    uint64_t key = machine_thread_word(go_layout.goroutine_offset);
    const struct lane_link *link = lane_link_of(key, false);
    struct lane *lane = link ? link->lane : NULL;
    if (go_layout.goroutine_offset)
        return lane ? lane : &stopped_lane;
    return lane && lane->holder == key && lane->owner == connection_owner() && lane->tid_word &&
                   *lane->tid_word == lane->tid
               ? lane
               : find_lane_slowly(key);
}

struct thread_ring *injected_ring(void)
{
    return &lane_of_thread()->ring;
}

struct shadow_stack *injected_shadow(void)
{
    return &lane_of_thread()->calls;
}

void lanes_release_all(void)
{
    for (uint32_t index = 0; index < lanes_used; index++)
        lanes[index].holder = 0;
}

bool lanes_have_stubs_in_use(void)
{
    for (const struct lane *lane = lanes; lane < lanes + lanes_used; lane++)
        if (holds_stub(outermost_slot(&lane->calls)))
            return true;
    return contexts_may_hide_calls();
}
