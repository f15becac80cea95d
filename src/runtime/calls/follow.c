/*
 * The C side of the entry and return stubs: see shadow.h. It runs between caller and callee, where
 * vector registers are live, so it uses general registers only.
 */
#include <errno.h>

#include "runtime/calls/contexts.h"
#include "runtime/calls/shadow.h"
#include "runtime/calls/system_code.h"
#include "runtime/calls/values.h"
#include "runtime/core/event_writer.h"
#include "runtime/core/host.h"

enum {
    STUB_PROBES = 256,
    UNWINDER_CLEANS_UP = 2,
    UNWINDER_GOES_ON = 8,
    /*
     * In a stripped static program the unwinder itself can be hooked, up to this many calls deep.
     */
    UNWINDER_DEPTH = 16,
};

#pragma GCC visibility push(hidden)
extern const char own_start[] __asm__("__ehdr_start");
#pragma GCC visibility pop

#define LIKELY(condition) ((bool)__builtin_expect(!!(condition), true))

/* Calls that are near each other get stubs on the same page. */
static uint64_t first_stub_for(uint64_t return_address)
{
    return (return_address / 16 + ((uint32_t)(return_address >> 12) * 0x9e3779b1U >> 12)) %
           RETURN_STUBS;
}

static void report_stub(void *index)
{
    hook_place_send(&shadow.callers, WIRE_RETURN_STUB, (uintptr_t)index,
                    return_addresses[(uintptr_t)index]);
}

/* The stub that is bound to this return address, binding one if need be. 0 if none is free. */
static uint64_t stub_for(uint64_t return_address)
{
    uint64_t first = first_stub_for(return_address);
    for (uint64_t probe = 0; probe < STUB_PROBES; probe++) {
        uint64_t index = (first + probe * (probe + 1) / 2) % RETURN_STUBS;
        uint64_t held = atomic_load_explicit(&return_addresses[index], memory_order_relaxed);
        if (!held &&
            atomic_compare_exchange_strong(&return_addresses[index], &held, return_address)) {
            held = return_address;
            if (call_settings.is_sampled)
                shadow_run_apart(report_stub, (void *)index);
        }
        if (LIKELY(held == return_address))
            return (uintptr_t)return_stubs + index * RETURN_STUB_SIZE;
    }
    return 0;
}

/* Writes the event and moves the top as one step, as far as a signal handler can tell. */
__attribute__((always_inline)) static inline bool
try_step(uint64_t position, uint64_t word, struct shadow_entry *old_top, struct shadow_entry *top)
{
    shadow.intended_position = position;
    shadow.intended_word = word;
    atomic_signal_fence(memory_order_seq_cst);
    shadow.intended_top = top;
    bool is_written = event_try_word_at(position, word);
    if (LIKELY(is_written)) {
        /* If this fails, a signal handler has moved the top for us, in shadow_settle. */
        machine_replace((uint64_t *)&shadow.top, (uintptr_t)old_top, (uintptr_t)top);
        shadow_set_floors();
    }
    atomic_signal_fence(memory_order_seq_cst);
    shadow.intended_top = NULL;
    return is_written;
}

static void leave_deeper_frames(void *sp)
{
    while (shadow_is_deeper(shadow.top->sp, (uintptr_t)sp))
        shadow_end(EVENT_UNWOUND);
}

/* Ends the calls that were left without a return, if the thread is now at `sp`. */
static void move_up_to(uint64_t sp)
{
    if (shadow_is_deeper(shadow.top->sp, sp))
        shadow_run_apart(leave_deeper_frames, (void *)sp);
}

struct slow_call {
    const struct stub_frame *frame;
    const struct call_site *site;
    uint64_t registers[REGISTER_COUNT]; /* for --stack; the program counter is 0 if unused */
};

static void begin_call(void *argument)
{
    const struct slow_call *call = argument;
    if (!shadow_make_room()) {
        event_count_lost();
        shadow_count_dropped_call();
        return;
    }
    values_write_arguments(call->frame, call->site,
                           call->registers[REGISTER_PC] ? call->registers : NULL);
    shadow_begin(EVENT_CALL, (struct shadow_entry){.sp = (uintptr_t)&call->frame->return_address,
                                                   .site = call->site->id,
                                                   .flags = call->site->flags});
}

__attribute__((noinline)) static void enter_slowly(const struct stub_frame *frame,
                                                   const struct call_site *site)
{
    struct slow_call call;
    call.frame = frame;
    call.site = site;
    call.registers[REGISTER_PC] = 0;
    if (call_settings.takes_callers && !shadow_depth())
        machine_read_registers(call.registers);
    shadow_run_apart(begin_call, &call);
}

static void count_lost_call(void *unused)
{
    (void)unused;
    event_count_lost();
    event_count_lost();
    shadow_count_dropped_call();
    connection_report(TROUBLE_NO_RETURN_STUB);
}

/* Whether a call of a system function comes from a system library or from dwell, and is hidden. */
static bool is_system_business(const struct call_site *site, uint64_t caller, uint64_t sp)
{
    bool is_root = site->flags & SITE_IS_ROOT;
    if (is_return_stub(caller))
        return !is_root && shadow.top->sp == sp && shadow.top->flags & SITE_IS_SYSTEM;
    if (caller >= (uintptr_t)own_start &&
        caller < (uintptr_t)return_addresses) /* data follows code */
        return !(site->flags & SITE_HAS_WRAPPER);
    return !is_root && system_code_holds(caller);
}

/* Ends the calls that return here: more than one after tail calls. */
static void end_calls(void *argument)
{
    const struct stub_frame *frame = argument;
    uint64_t sp = (uintptr_t)&frame->return_address;
    const struct shadow_entry *found = shadow.top;
    /* After a longjmp out of a coroutine, its entries are still above the one that we want. */
    while (found > shadow.bottom && found->sp != sp &&
           (shadow_is_deeper(found->sp, sp) || shadow.depth_zero != shadow.bottom))
        found--;
    if (found->sp != sp) {
        if (sp > shadow.older_stub_slot)
            contexts_note_unseen_switch();
        return;
    }
    while (shadow.top > found)
        shadow_end(EVENT_UNWOUND);
    while (shadow.top->sp == sp) {
        values_write_result(frame, shadow.top->flags);
        shadow_end(EVENT_RETURN);
    }
}

static void end_before_tail_call(void *sp)
{
    while (shadow.top->sp == (uintptr_t)sp)
        shadow_end(EVENT_RETURN);
}

__attribute__((noinline)) static void enter_unshown(struct stub_frame *frame, enum site_role role)
{
    uint64_t sp = (uintptr_t)&frame->return_address;
    if (role == ROLE_LONGJMP) {
        move_up_to(machine_longjmp_target((const void *)frame->arguments[0]));
    } else if (role == ROLE_READS_RETURN_ADDRESS && is_return_stub(frame->return_address)) {
        /*
         * A shown function tail-called this one, which must see the real return address. So the
         * shown call ends now.
         */
        shadow_run_apart(end_before_tail_call, (void *)sp);
        frame->return_address =
            return_addresses[(frame->return_address - (uintptr_t)return_stubs) / RETURN_STUB_SIZE];
    } else if (role == ROLE_EXEC) {
        /* execvp tries each folder of PATH in turn. A descriptor, as a path, gives EFAULT. */
        if (connection_awaits_execs() &&
            SYSTEM_CALL(faccessat, AT_FDCWD, frame->arguments[0], F_OK) != -ENOENT)
            connection_announce_exec();
    } else if (role == ROLE_THREAD_EXIT) {
        move_up_to(NOT_A_CALL);
    } else if (role == ROLE_SIGNAL_STACK) {
        contexts_note_signal_stack((const stack_t *)frame->arguments[0]);
    } else if (role == ROLE_SWAP_CONTEXT || role == ROLE_SET_CONTEXT) {
        bool is_saved = role == ROLE_SWAP_CONTEXT;
        contexts_switch(is_saved ? sp + sizeof(void *) : 0,
                        machine_context_target((const ucontext_t *)frame->arguments[is_saved]));
    }
#ifdef INJECTED
    if (role == ROLE_FIND_OBJECT || role == ROLE_LIST_OBJECTS)
        frame->displaced_code = host_replace_unwind_lookup(role, frame->displaced_code);
#endif
}

static inline bool can_begin_plainly(const struct shadow_entry *top)
{
    if (top + 1 >= shadow.end)
        return false;
    if (top->sp == NOT_A_CALL)
        return top == shadow.bottom && !call_settings.takes_callers;
    return !(top->flags & CALL_WAS_LOST);
}

static const struct call_site *site_of(const char *displaced_code)
{
    return (const struct call_site *)(displaced_code - THUNK_FLOOR_TEST_SIZE) - 1;
}

static inline bool is_plain_call(const struct shadow_entry *entry, uint32_t unusual_flags)
{
    return shadow.is_plain && !shadow.intended_top &&
           !(entry->flags & (CALL_WAS_LOST | unusual_flags));
}

uint64_t calls_enter_usual(const uint64_t *return_address)
{
    const struct call_site *site = site_of((const char *)return_address[-1]);
    uint64_t sp = (uintptr_t)return_address;
    uint64_t stub = first_stub_for(*return_address);
    uint64_t position = event_ring.head;
    atomic_signal_fence(memory_order_seq_cst);
    struct shadow_entry *top = shadow.top;
    if (!LIKELY(atomic_load_explicit(&return_addresses[stub], memory_order_relaxed) ==
                    *return_address &&
                site->role == ROLE_CALL && !(site->flags & (SITE_IS_SYSTEM | SITE_HAS_ARGUMENTS)) &&
                top->sp != NOT_A_CALL && top->sp > sp && is_plain_call(top, 0) &&
                (shadow_depth() < call_settings.max_depth || site->flags & SITE_IS_ROOT) &&
                top + 1 < shadow.end))
        return 0;
    top[1] = (struct shadow_entry){.sp = sp, .site = site->id, .flags = site->flags};
    return LIKELY(try_step(position, event_word(EVENT_CALL, top[1].site), top, top + 1))
               ? (uintptr_t)return_stubs + stub * RETURN_STUB_SIZE
               : 0;
}

uint64_t calls_return_usual(const uint64_t *return_address)
{
    uint64_t position = event_ring.head;
    atomic_signal_fence(memory_order_seq_cst);
    struct shadow_entry *top = shadow.top;
    return LIKELY(top->sp == (uintptr_t)return_address && top[-1].sp != top->sp &&
                  is_plain_call(top, SITE_HAS_RESULT) &&
                  try_step(position, event_word(EVENT_RETURN, top->site), top, top - 1));
}

uint64_t calls_enter(struct stub_frame *frame)
{
    const struct call_site *site = site_of(frame->displaced_code);
    uint64_t sp = (uintptr_t)&frame->return_address;
    uint64_t caller = frame->return_address;
    bool is_tail_call = is_return_stub(caller);
    if (!LIKELY(!shadow.intended_top))
        shadow_settle();
    if (!LIKELY(site->role == ROLE_CALL)) {
        enter_unshown(frame, site->role);
        if (!(site->flags & SITE_IS_SHOWN))
            return 0;
    }
    if (!LIKELY(shadow.top->sp > sp)) {
        move_up_to(sp + !is_tail_call);
        if (shadow.top->sp == sp && shadow.top->site == site->id)
            return 0; /* a jump back to its own start is a loop, not a call */
    }
    uint64_t depth = shadow_depth();
    bool is_in_range = depth && depth < call_settings.max_depth;
    if (shadow.is_stopped || !(is_in_range || site->flags & SITE_IS_ROOT) ||
        (site->flags & SITE_IS_SYSTEM && is_system_business(site, caller, sp)))
        return 0;
    uint64_t stub = is_tail_call ? 0 : stub_for(caller);
    if (!LIKELY(stub || is_tail_call)) {
        shadow_run_apart(count_lost_call, NULL);
        return 0;
    }
    uint64_t position = event_ring.head;
    atomic_signal_fence(memory_order_seq_cst);
    struct shadow_entry *top = shadow.top;
    if (LIKELY(shadow.is_plain && !(site->flags & SITE_HAS_ARGUMENTS) && can_begin_plainly(top))) {
        top[1] = (struct shadow_entry){.sp = sp, .site = site->id, .flags = site->flags};
        if (LIKELY(try_step(position, event_word(EVENT_CALL, site->id), top, top + 1)))
            return stub;
    }
    enter_slowly(frame, site);
    return shadow.top->sp == sp ? stub : 0;
}

void calls_return(struct stub_frame *frame)
{
    uint64_t sp = (uintptr_t)&frame->return_address;
    if (!LIKELY(!shadow.intended_top))
        shadow_settle();
    do {
        uint64_t position = event_ring.head;
        atomic_signal_fence(memory_order_seq_cst);
        struct shadow_entry *top = shadow.top;
        if (!LIKELY(top->sp == sp && is_plain_call(top, SITE_HAS_RESULT) &&
                    try_step(position, event_word(EVENT_RETURN, top->site), top, top - 1))) {
            shadow_run_apart(end_calls, frame);
            return;
        }
    } while (shadow.top->sp == sp);
}

int calls_unwind(int version, int actions, uint64_t kind, void *exception, void *context)
{
    (void)version, (void)kind, (void)exception;
    shadow_settle();
    if (!(actions & UNWINDER_CLEANS_UP) || shadow.top->sp == NOT_A_CALL)
        return UNWINDER_GOES_ON;
    uint64_t sp = machine_unwinder_position(context) - sizeof(void *);
    /* If the unwinder's own calls are on top, leave it: the next hook will find the frame gone. */
    for (int i = 1; i < UNWINDER_DEPTH && shadow.top->sp != sp && shadow.top[-i].sp != NOT_A_CALL;
         i++)
        if (shadow.top[-i].sp == sp)
            return UNWINDER_GOES_ON;
    move_up_to(shadow.top->sp + 1);
    return UNWINDER_GOES_ON;
}
