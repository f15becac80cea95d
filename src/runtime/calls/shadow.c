#include "runtime/calls/shadow.h"

#include "runtime/core/event_writer.h"
#include "runtime/core/host.h"
#include "runtime/core/stack_copy.h"

enum {
    OWN_STACK_SIZE = 32 << 10,
    FIRST_ENTRIES = 246, /* the rest of a page */
    ENTRIES_GROWTH = 8,
    MAX_GROWTHS = 5,
    /* Room for the markers of stack switches, and for the calls of resumed coroutines. */
    SPARE_ENTRIES = 1 << 16,
};

_Atomic uint64_t return_addresses[RETURN_STUBS];

struct shadow_memory {
    char own_stack[OWN_STACK_SIZE];
    char saved_state[SAVED_STATE_SIZE];
    struct stack_mirror mirror;
    char mirrored[]; /* if there is a mirror. A struct shadow_arrays follows */
};

/*
 * Entries that outgrow their array are copied to a larger one. A signal handler may do that while
 * the code that it interrupted points into the old array, so each stays until the thread ends.
 */
struct shadow_arrays {
    size_t growths;
    struct iovec larger[MAX_GROWTHS];
    struct shadow_entry first[FIRST_ENTRIES];
};

struct call_settings call_settings;
struct shadow_entry shadow_no_calls = {.sp = NOT_A_CALL};

#ifndef INJECTED
THREAD_LOCAL struct shadow_stack shadow = {
    .floor = UINT64_MAX, .top = &shadow_no_calls, .depth_zero = &shadow_no_calls};
#endif

static size_t mirror_space(void)
{
    return call_settings.mirrors_stack ? STACK_MIRROR_SPACE : 0;
}

static size_t memory_size(void)
{
    return sizeof(struct shadow_memory) + mirror_space() + sizeof(struct shadow_arrays);
}

static struct shadow_arrays *arrays_of(struct shadow_memory *memory)
{
    return (struct shadow_arrays *)(memory->mirrored + mirror_space());
}

const void *shadow_saved_state(void)
{
    return shadow.memory->saved_state;
}

char *shadow_idle_stack(void)
{
    return shadow.memory->own_stack + OWN_STACK_SIZE - SMALLEST_PAGE;
}

bool shadow_make_room(void)
{
    if (shadow.top + 1 < shadow.end)
        return true;
    struct shadow_arrays *arrays = arrays_of(shadow.memory);
    size_t count = (size_t)(shadow.end + 1 - shadow.bottom);
    size_t most = MAX_CALL_DEPTH + SPARE_ENTRIES; /* roots may nest past the chosen depth */
    size_t larger = count * ENTRIES_GROWTH < most ? count * ENTRIES_GROWTH : most;
    struct shadow_entry *entries = count < most && arrays->growths < MAX_GROWTHS
                                       ? machine_map_private(larger * sizeof *entries)
                                       : NULL;
    if (!entries)
        return false;
    arrays->larger[arrays->growths++] =
        (struct iovec){.iov_base = entries, .iov_len = larger * sizeof *entries};
    machine_copy(entries, shadow.bottom, count * sizeof *entries);
    shadow.top = entries + (shadow.top - shadow.bottom);
    shadow.depth_zero = entries + (shadow.depth_zero - shadow.bottom);
    shadow.bottom = entries;
    shadow.end = entries + larger - 1;
    return true;
}

void shadow_settle(void)
{
    /* `intended_top` is next to the top, unless it is a stale pointer into an outgrown array. */
    if ((shadow.intended_top == shadow.top + 1 || shadow.intended_top == shadow.top - 1) &&
        event_ring_stream() &&
        *event_ring_word(&event_ring, shadow.intended_position) >> 32 == shadow.intended_word >> 32)
        shadow.top = shadow.intended_top;
    shadow.intended_top = NULL;
}

static void watch_for_exit(void *unused)
{
    (void)unused;
    host_watch_thread_exit();
}

static bool allocate(void)
{
    struct shadow_memory *memory = machine_map_private(memory_size());
    if (!memory)
        return false;
    /* Adjacent mappings merge, and the kernel might then spend a huge page on them. */
    SYSTEM_CALL(madvise, memory, memory_size(), MADV_NOHUGEPAGE);
    shadow.memory = memory;
    shadow.top = shadow.depth_zero = shadow.bottom = arrays_of(memory)->first;
    shadow.end = shadow.bottom + FIRST_ENTRIES - 1;
    shadow.top->sp = NOT_A_CALL;
    machine_run_on_stack(watch_for_exit, NULL, memory->saved_state);
    return true;
}

void shadow_unmap(struct shadow_stack *calls)
{
    struct shadow_memory *memory = calls->memory;
    ring_writer_close(&calls->callers);
    for (size_t i = 0; memory && i < arrays_of(memory)->growths; i++) {
        struct iovec array = arrays_of(memory)->larger[i];
        SYSTEM_CALL(munmap, array.iov_base, array.iov_len);
    }
    if (memory)
        SYSTEM_CALL(munmap, memory, memory_size());
    *calls = (struct shadow_stack){.floor = UINT64_MAX,
                                   .root_floor = UINT64_MAX,
                                   .top = &shadow_no_calls,
                                   .depth_zero = &shadow_no_calls,
                                   .is_stopped = true};
}

/*
 * Makes a nearly full stack overflow now, while the program's SIGSEGV handler can still run. With
 * signals blocked, the same fault would kill the process.
 */
__attribute__((noinline)) static void touch_stack(void)
{
    volatile char room[160];
    room[0] = 0;
    (void)room[0];
    __asm__ volatile("");
}

/*
 * See struct stack_mirror. machine_run_on_stack fills in the first bytes, which are its own frame.
 */
static void mirror_stack(struct shadow_memory *memory, uintptr_t sp)
{
    struct stack_mirror *mirror = &memory->mirror;
    mirror->address = sp - STACK_SWITCH_FRAME;
    mirror->size = STACK_SWITCH_FRAME + stack_copy_from(sp, memory->mirrored + STACK_SWITCH_FRAME,
                                                        STACK_MIRROR_SPACE - STACK_SWITCH_FRAME);
    mirror->check = STACK_MIRROR_CHECK ^ mirror->address;
}

void shadow_run_apart(void (*work)(void *argument), void *argument)
{
    if (shadow.is_stopped)
        return;
    touch_stack();
    uint64_t blocked = machine_block_signals();
    shadow.is_stopped = true;
    shadow.floor = shadow.root_floor = UINT64_MAX;
    shadow_settle();
    if (connection_session() && (shadow.bottom || allocate())) {
        if (call_settings.mirrors_stack)
            mirror_stack(shadow.memory, machine_stack_pointer());
        machine_run_on_stack(work, argument, shadow.memory->saved_state);
#ifdef INJECTED
        host_reap_threads();
#endif
        shadow.is_plain = !shadow.unwritten_ends;
        shadow.is_stopped = false;
        shadow_set_floors();
    } else {
        shadow.is_plain = false;
        connection_report(TROUBLE_CALLS_STOPPED);
    }
    machine_restore_signals(blocked);
}

bool shadow_is_in_step(void)
{
    if (shadow.unwritten_ends &&
        event_write(&(struct event){.kind = EVENT_CALL_ENDS_LOST,
                                    .operands[OPERAND_NUMBER] = shadow.unwritten_ends}))
        shadow.unwritten_ends = 0;
    return !shadow.unwritten_ends;
}

static bool is_below_lost_call(void)
{
    const struct shadow_entry *entry = shadow.top;
    while (entry > shadow.bottom && entry->sp == NOT_A_CALL)
        entry--;
    return entry > shadow.bottom && entry->flags & CALL_WAS_LOST;
}

static bool write_word(enum event_kind kind, uint32_t site)
{
    if (shadow_is_in_step())
        return event_write_word(event_word(kind, site));
    event_count_lost();
    return false;
}

void shadow_count_dropped_call(void)
{
    struct session *session = connection_session();
    if (session)
        session->calls.dropped_calls++;
}

void shadow_begin(enum event_kind kind, struct shadow_entry entry)
{
    /* A callee of a dropped call is dropped too, or it would be shown at the wrong depth. */
    bool is_too_deep = is_below_lost_call();
    if (is_too_deep)
        event_count_lost();
    if (is_too_deep || !write_word(kind, entry.site)) {
        entry.flags |= CALL_WAS_LOST;
        if (kind == EVENT_CALL)
            shadow_count_dropped_call();
    }
    *++shadow.top = entry;
}

void shadow_end(enum event_kind kind)
{
    struct shadow_entry entry = *shadow.top--;
    if (entry.sp == NOT_A_CALL)
        shadow.depth_zero--;
    else if (entry.flags & CALL_WAS_LOST)
        event_count_lost();
    else if (!write_word(kind, entry.site))
        shadow.unwritten_ends++;
}

#ifndef INJECTED
static void end_all(void *unused)
{
    (void)unused;
    while (shadow.top > shadow.bottom)
        shadow_end(EVENT_UNWOUND);
}

void shadow_stop_thread(void)
{
    if (shadow.bottom)
        shadow_run_apart(end_all, NULL);
    uint64_t blocked = machine_block_signals();
    shadow_unmap(&shadow);
    machine_restore_signals(blocked);
}
#endif

static void inherit_all(void *unused)
{
    (void)unused;
    const struct shadow_entry *last = shadow.top;
    shadow.unwritten_ends = 0;
    for (shadow.top = shadow.bottom; shadow.top < last;) {
        if (shadow.top[1].sp == NOT_A_CALL || shadow.top[1].flags & CALL_WAS_LOST)
            shadow.top++;
        else
            shadow_begin(EVENT_CALL_INHERITED, shadow.top[1]);
    }
}

void shadow_resume_in_child(void)
{
    shadow.is_stopped = false;
    shadow.intended_top = NULL;
    if (shadow.bottom)
        shadow_run_apart(inherit_all, NULL);
    else
        shadow_set_floors();
}
