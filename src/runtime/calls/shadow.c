#include "runtime/calls/shadow.h"

#include "runtime/event_writer.h"
#include "runtime/threads.h"

enum {
    OWN_STACK_SIZE = 64 << 10,
    /* For the stacks that a thread has left, and the calls that it resumes. */
    SPARE_ENTRIES = 1 << 16,
};

struct call_settings call_settings;

#ifdef INJECTED
/* A later recorder uses the same memory, and may go deeper. */
static size_t capacity(void)
{
    return MAX_CALL_DEPTH + SPARE_ENTRIES;
}
#else
static struct shadow_entry no_calls = {NOT_A_CALL};

THREAD_LOCAL struct shadow_stack shadow = {
    .floor = UINT64_MAX, .top = &no_calls, .depth_zero = &no_calls};

static size_t capacity(void)
{
    return call_settings.max_depth + SPARE_ENTRIES;
}
#endif

/* Our stack, the saved registers, and then the entries. */
static size_t mapping_size(void)
{
    return OWN_STACK_SIZE + SAVED_STATE_SIZE + capacity() * sizeof *shadow.bottom;
}

const void *shadow_saved_state(void)
{
    return (char *)shadow.bottom - SAVED_STATE_SIZE;
}

bool shadow_has_room(void)
{
    return shadow.top + 1 < shadow.bottom + capacity();
}

void shadow_settle(void)
{
    if (shadow.intended_top && event_ring.words[shadow.intended_position & event_ring.mask] >> 32 ==
                                   shadow.intended_word >> 32)
        shadow.top = shadow.intended_top;
    shadow.intended_top = NULL;
}

static void watch_for_exit(void *unused)
{
    (void)unused;
    threads_watch_for_exit();
}

static bool allocate(void)
{
    char *mapping = machine_mapped(SYSTEM_CALL(mmap, NULL, mapping_size(), PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
    if (!mapping)
        return false;
    SYSTEM_CALL(madvise, mapping, mapping_size(), MADV_NOHUGEPAGE);
    shadow.bottom = (struct shadow_entry *)(mapping + OWN_STACK_SIZE + SAVED_STATE_SIZE);
    shadow.top = shadow.depth_zero = shadow.bottom;
    shadow.top->sp = NOT_A_CALL;
    machine_run_on_stack(watch_for_exit, NULL, mapping + OWN_STACK_SIZE);
    return true;
}

/* A fault would be fatal with signals blocked, so a stack that is nearly full overflows here. */
__attribute__((noinline)) static void touch_stack(void)
{
    volatile char room[160];
    room[0] = 0;
    (void)room[0];
    __asm__ volatile("");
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
        machine_run_on_stack(work, argument, (void *)shadow_saved_state());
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
        event_write(&(struct event){EVENT_CALL_ENDS_LOST,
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

void shadow_begin(enum event_kind kind, struct shadow_entry entry)
{
    /* Below a call that was lost, one would be shown at the wrong depth. */
    if (is_below_lost_call()) {
        event_count_lost();
        entry.flags |= CALL_WAS_LOST;
    } else if (!write_word(kind, entry.site)) {
        entry.flags |= CALL_WAS_LOST;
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
    ring_writer_close(&shadow.callers);
    if (shadow.bottom)
        SYSTEM_CALL(munmap, (const char *)shadow_saved_state() - OWN_STACK_SIZE, mapping_size());
    shadow =
        (struct shadow_stack){UINT64_MAX, UINT64_MAX, &no_calls, &no_calls, .is_stopped = true};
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
