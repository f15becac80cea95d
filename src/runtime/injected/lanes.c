#include "runtime/injected/lanes.h"

#include <errno.h>

#include "runtime/calls/contexts.h"
#include "runtime/core/host.h"
#include "runtime/injected/machine.h"

enum {
    /* A link is never removed, and there are many more goroutines than threads. */
    THREAD_LINKS = 1 << 16,
    GOROUTINE_LINKS = 1 << 20,
    MAX_OPEN_STUBS = LANES,
};

static struct lane_link no_link;
struct lane_link *lane_links = &no_link;
uint64_t lane_link_mask;
struct go_layout go_layout;

static struct lane *lanes;
static _Atomic uint32_t lanes_used;
static struct lane stopped_lane = {
    .calls = {.top = &shadow_no_calls, .depth_zero = &shadow_no_calls, .is_stopped = true}};
/* In a forked child: the parent's ring, which an interrupted write may still point into. */
static struct thread_ring parents_ring;

/* The threads that were inside a shown call at a detach, each with its outermost such call. */
static struct open_stub {
    uint64_t key;
    uint64_t slot; /* where on the stack the stub's address is */
} open_stubs[MAX_OPEN_STUBS];
static size_t open_stub_count;

static bool try_hold(struct lane *lane, uint64_t key)
{
    return !lane->holder && atomic_compare_exchange_strong(&lane->holder, &(uint64_t){0}, key);
}

static bool has_ended(uint32_t tid)
{
    return SYSTEM_CALL(tgkill, connection_local_pid(), tid, 0) == -ESRCH;
}

static void unmap_lane(struct lane *lane)
{
    event_ring_unmap(&lane->ring);
    shadow_unmap(&lane->calls);
    lane->owner = 0;
}

static void reap(void)
{
    for (struct lane *lane = lanes; lane < lanes + lanes_used; lane++) {
        uint32_t tid = lane->tid;
        if (!tid || !has_ended(tid) || !atomic_compare_exchange_strong(&lane->tid, &tid, 0))
            continue;
        unmap_lane(lane);
        lane->holder = 0;
    }
}

/* Frees the lanes of threads that have ended, if the recorder has found any since the last call. */
void host_reap_threads(void)
{
    static _Atomic uint32_t known;
    const struct session *session = connection_session();
    uint32_t ended = session ? session->ended_threads : known;
    if (known != ended && atomic_exchange(&known, ended) != ended && !go_layout.goroutine_place)
        reap();
}

static struct lane *hold_any(uint64_t key)
{
    for (uint32_t index = 0; index < LANES; index++) {
        if (!try_hold(&lanes[index], key))
            continue;
        for (uint32_t used = lanes_used; used <= index;)
            atomic_compare_exchange_weak(&lanes_used, &used, index + 1);
        return &lanes[index];
    }
    return NULL;
}

struct lane *lane_take(struct lane_link *link)
{
    uint64_t key = atomic_load_explicit(&link->key, memory_order_relaxed);
    if (link->lane && try_hold(link->lane, key))
        return link->lane;
    struct lane *lane = hold_any(key);
    if (!lane && !go_layout.goroutine_place) {
        reap();
        lane = hold_any(key);
    }
    if (!lane)
        connection_report(TROUBLE_NO_LANE);
    return lane ? link->lane = lane : NULL;
}

/*
 * Whether a call is still open. After a detach the shadow stack is out of date, but a return
 * overwrites the stub's address on the real stack. A link register may be saved anywhere or
 * nowhere, so with one the call is taken to be open.
 */
static bool holds_stub(uint64_t slot)
{
    uint64_t word = 0;
    machine_read_safely(&word, slot, sizeof word);
    return HAS_LINK_REGISTER || is_return_stub(word);
}

static uint64_t open_stub_slot(uint64_t key)
{
    for (size_t i = 0; i < open_stub_count; i++)
        if (open_stubs[i].key == key)
            return open_stubs[i].slot;
    return 0;
}

void lane_reset(struct lane *lane)
{
    lane->calls = (struct shadow_stack){.top = &shadow_no_calls,
                                        .depth_zero = &shadow_no_calls,
                                        .older_stub_slot = open_stub_slot(lane->holder)};
    lane->goroutine = lane->go_thread = lane->last_handover = 0;
    lane->owner = connection_owner();
}

/*
 * Finds the thread id in libc's TCB. Only that tells a new thread from a dead one at its address.
 * glibc and musl have it at an even place. The odd ones hold pointers' high halves, such as 0x7f3a,
 * which can equal an id. So can a size, such as the guard's 4096, and so each match is kept.
 */
static void find_tid_words(struct lane *lane, uint64_t thread_pointer, uint32_t tid)
{
    const int step = MACHINE_THREAD_RECORD_REACH < 0 ? -8 : 8;
    /* No thread takes the main one's place, and what lies past its TCB may be unmapped later. */
    size_t wanted = tid == (uint32_t)connection_local_pid() ? 1 : MACHINE_THREAD_ID_MATCHES;
    size_t found = 0;
    uint64_t readable_page = thread_pointer / SMALLEST_PAGE;
    for (int offset = 0; offset != MACHINE_THREAD_RECORD_REACH && found < wanted; offset += step) {
        uint64_t address = thread_pointer + (uint64_t)offset;
        uint32_t probe;
        /* The stack may begin where the TCB ends, and this frame has copies of the id. */
        if (address == (uintptr_t)__builtin_dwarf_cfa())
            break;
        if (address / SMALLEST_PAGE != readable_page &&
            !machine_read_safely(&probe, address, sizeof probe))
            break;
        readable_page = address / SMALLEST_PAGE;
        if (*(const uint32_t *)address == tid)
            lane->tid_words[found++] = (const uint32_t *)address;
    }
    while (found < MACHINE_THREAD_ID_MATCHES)
        lane->tid_words[found++] = NULL;
}

static bool tcb_still_has_tid(const struct lane *lane)
{
    for (size_t i = 0; i < MACHINE_THREAD_ID_MATCHES && lane->tid_words[i]; i++)
        if (*lane->tid_words[i] != lane->tid)
            return false;
    return lane->tid_words[0];
}

static bool tcb_has_other_tid(const struct lane *lane, uint32_t tid)
{
    for (size_t i = 0; i < MACHINE_THREAD_ID_MATCHES && lane->tid_words[i]; i++)
        if (*lane->tid_words[i] == tid)
            return true;
    return false;
}

/* A word that has changed while its thread lives is not the id, though musl zeroes that at exit. */
static void drop_changed_tid_words(struct lane *lane)
{
    size_t kept = 0;
    for (size_t i = 0; i < MACHINE_THREAD_ID_MATCHES && lane->tid_words[i]; i++)
        if (*lane->tid_words[i] == lane->tid || !*lane->tid_words[i])
            lane->tid_words[kept++] = lane->tid_words[i];
    while (kept < MACHINE_THREAD_ID_MATCHES)
        lane->tid_words[kept++] = NULL;
}

static void note_signal_stack(void)
{
    stack_t stack;
    if (SYSTEM_CALL(sigaltstack, NULL, &stack) == 0)
        contexts_note_signal_stack(&stack);
}

static void resume_in_child(struct lane *lane)
{
    event_ring_unmap(&parents_ring);
    parents_ring = lane->ring;
    lane->ring = (struct thread_ring){0};
    lane->owner = connection_owner();
    shadow_resume_in_child();
}

static struct lane *adopt_thread(struct lane_link *link, uint64_t key)
{
    bool is_new_process = !connection_owner();
    if (is_new_process && !connection_resume_in_child()) {
        injection.is_active = false; /* or every call would take this slow path */
        return &stopped_lane;
    }
    if (is_new_process)
        contexts_forget();
    struct lane *lane = link->lane && link->lane->holder == key ? link->lane : NULL;
    uint32_t tid = (uint32_t)machine_thread_id();
    uint32_t last_tid = lane ? lane->tid : 0;
    bool is_taken = last_tid && lane->owner == connection_owner();
    if (is_taken && last_tid == tid) {
        drop_changed_tid_words(lane);
        return lane;
    }
    /*
     * The child of a vfork runs with its parent's thread pointer, and borrows the lane. A new
     * thread has its own id in the TCB, while the kernel may still list the one that was joined.
     */
    if (is_taken && !tcb_has_other_tid(lane, tid) && !has_ended(last_tid))
        return lane;
    bool takes_over = last_tid && atomic_compare_exchange_strong(&lane->tid, &last_tid, tid);
    if (!takes_over && !(lane = lane_take(link)))
        return &stopped_lane;
    lane->tid = tid;
    find_tid_words(lane, key, tid);
    if (takes_over && is_new_process) {
        resume_in_child(lane);
    } else {
        unmap_lane(lane);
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

/* The calling thread's lane, or `stopped_lane` if it cannot have one. */
static struct lane *lane_of_thread(void)
{
    uint64_t key = machine_thread_key(go_layout.goroutine_place);
    const struct lane_link *link = lane_link_of(key, false);
    struct lane *lane = link ? link->lane : NULL;
    if (go_layout.goroutine_place)
        return lane ? lane : &stopped_lane;
    return lane && lane->holder == key && lane->owner == connection_owner() &&
                   tcb_still_has_tid(lane)
               ? lane
               : find_lane_slowly(key);
}

void lanes_join(void)
{
    lane_of_thread();
}

struct thread_ring *injected_ring(void)
{
    return &lane_of_thread()->ring;
}

struct shadow_stack *injected_shadow(void)
{
    return &lane_of_thread()->calls;
}

bool lanes_map(void)
{
    size_t links = go_layout.goroutine_place ? GOROUTINE_LINKS : THREAD_LINKS;
    size_t size = LANES * sizeof *lanes + links * sizeof *lane_links;
    lanes = machine_map_private(size);
    if (!lanes)
        return false;
    SYSTEM_CALL(madvise, lanes, size, MADV_NOHUGEPAGE);
    lane_links = (struct lane_link *)(lanes + LANES);
    lane_link_mask = links - 1;
    return true;
}

static void forget_closed_stubs(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < open_stub_count; i++)
        if (holds_stub(open_stubs[i].slot))
            open_stubs[kept++] = open_stubs[i];
    open_stub_count = kept;
}

static void remember_open_stub(const struct lane *lane)
{
    const struct shadow_stack *calls = &lane->calls;
    if (go_layout.goroutine_place || !calls->bottom || calls->top == calls->bottom ||
        !holds_stub(calls->bottom[1].sp) || open_stub_slot(lane->holder))
        return;
    if (open_stub_count < MAX_OPEN_STUBS)
        open_stubs[open_stub_count++] =
            (struct open_stub){.key = lane->holder, .slot = calls->bottom[1].sp};
    else
        contexts_note_unseen_switch();
}

void lanes_unmap_all(void)
{
    if (!lanes)
        return;
    forget_closed_stubs();
    for (struct lane *lane = lanes; lane < lanes + lanes_used; lane++) {
        remember_open_stub(lane);
        unmap_lane(lane);
    }
    event_ring_unmap(&parents_ring);
    SYSTEM_CALL(munmap, lanes, LANES * sizeof *lanes + (lane_link_mask + 1) * sizeof *lane_links);
    lanes = NULL;
    lanes_used = 0;
    lane_links = &no_link;
    lane_link_mask = 0;
}

bool lanes_have_stubs_in_use(void)
{
    forget_closed_stubs();
    return open_stub_count || contexts_may_hide_calls();
}
