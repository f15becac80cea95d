/*
 * Return stubs and the shadow stack: how dwell sees a traced function return.
 *
 * The problem. A jump patched over a function's entry reports the call, but not the return. The
 * usual answer is to replace the return address with a trampoline's, and to keep the real one on a
 * side stack. That side stack must then mirror the real one exactly. After a longjmp, a coroutine
 * switch or a vfork that the tracer missed, it hands back the wrong address and the program
 * crashes.
 *
 * The approach. Keep nothing per call that the program depends on. There are RETURN_STUBS small
 * stubs, and each is bound, on first use and for ever, to one return address. `return_addresses` is
 * the hash table that binds them. A shown call returns to the stub for its caller, and the stub
 * knows where to go next, whatever has happened to stacks or threads meanwhile.
 *
 *   caller       function      thunk              entry_stub          return stub N
 *   call f ----> jmp thunk --> rsp < floor? -no-> write EVENT_CALL -> call displaced code
 *                                | yes            push shadow entry          |
 *                                v                                           |
 *                rest of f <-- displaced code <------------------------------'
 *                ret (shown call) ----------------------------------> push return_addresses[N]
 *                                                 exit_stub <-------- jmp exit_stub
 *                                                 write EVENT_RETURN
 *   next: <-------------------------------------- pop shadow entry; ret
 *
 * The stub itself calls the function, so every `ret` matches a `call`, and the processor's return
 * prediction keeps working. The stubs have call-frame information, so C++ exceptions and
 * backtrace() pass through them, and their personality routine tells us when an exception does.
 *
 * The shadow stack is this thread's list of open shown calls. It gives the depth, and says which
 * function a return belongs to. Each entry holds the address of the call's return address, so a
 * hook that runs higher up the real stack can tell that the call was abandoned, and ends it with
 * EVENT_UNWOUND. Hooks on longjmp, swapcontext and sigaltstack report those moves promptly.
 *
 * The floor makes calls that are not shown cheap. A thunk compares the stack pointer with this TLS
 * word, and runs the function at once if it is below. (The injected library has no TLS, so its
 * thunks always enter entry_stub.)
 *
 *   the thread is           floor             which calls enter dwell
 *   outside any root        UINT64_MAX        none
 *   under the depth limit   0                 all
 *   at the depth limit      top entry's sp    those from no deeper than it, which has thus gone
 *
 * Roots compare with root_floor instead, which is 0 unless hooks are switched off.
 *
 * What must stay true:
 * - A stub's return address never changes, and the stubs are never unmapped.
 * - Control flow never depends on the shadow stack. If it is wrong, only the trace is wrong.
 * - Hooks preserve every general and vector register. The fast path is compiled to use general
 *   registers only; anything more goes through shadow_run_apart.
 * - A signal handler can make traced calls between any two instructions of the fast path. So a step
 *   is announced in `intended_*` before it is taken, and the handler completes it if need be.
 *
 * The stubs are in the processor's machine_*.c, and the C code that they call is in follow.c.
 */
#pragma once

#include "runtime/calls/machine.h"
#include "runtime/core/ring_writer.h"

/* The `sp` of a marker entry: the bottom of the shadow stack, or a switch to another stack. */
#define NOT_A_CALL UINT64_MAX

enum {
    CALL_WAS_LOST = 1 << 8 /* its EVENT_CALL was dropped; shares `flags` with enum site_flag */
};

struct shadow_entry {
    uint64_t sp; /* one word below the caller's stack pointer, where x86 has the return address */
    union {
        struct {
            uint32_t site;
            uint32_t flags;
        };
        uint64_t left_at; /* in a marker: the saved stack pointer of the stack that was left */
    };
};

struct shadow_stack {
    /* A thunk skips the hook if the stack pointer is below its floor. */
    uint64_t floor;
    uint64_t root_floor;
    struct shadow_entry *top;
    struct shadow_entry *depth_zero; /* depth = top - depth_zero, which leaves out markers */
    struct shadow_entry *end;        /* the top stays below it */
    bool is_plain;                   /* the fast path may be used */
    bool is_stopped;
    /* The step that the fast path is taking: see shadow_settle. */
    struct shadow_entry *intended_top;
    uint64_t intended_position;
    uint64_t intended_word;

    struct shadow_entry *bottom; /* these two are NULL until the thread needs them */
    struct shadow_memory *memory;
    /* How many ends of calls were dropped, and are not yet reported by an EVENT_CALL_ENDS_LOST. */
    uint64_t unwritten_ends;
    uint64_t signal_stack;
    uint64_t signal_stack_size;
    struct ring_writer callers;
    /* The `sp` of the outermost call that an earlier attach left open, whose return is expected. */
    uint64_t older_stub_slot;
};

#pragma GCC visibility push(hidden)
#ifdef INJECTED
__attribute__((const)) struct shadow_stack *injected_shadow(void);
#define shadow (*injected_shadow())
#else
extern THREAD_LOCAL struct shadow_stack shadow;
#endif
extern struct call_settings call_settings;
/* The top of a shadow stack that has no memory. */
extern struct shadow_entry shadow_no_calls;
#pragma GCC visibility pop

static inline uint64_t shadow_depth(void)
{
    return (uint64_t)(shadow.top - shadow.depth_zero);
}

/*
 * A root is shown at any depth. At the limit, another function's call is of interest only if it
 * comes from above the last frame, as that frame has then been left.
 */
static inline void shadow_set_floors(void)
{
    uint64_t depth = shadow_depth();
    uint64_t floor = depth < call_settings.max_depth ? 0 : shadow.top->sp;
    shadow.root_floor = 0;
    shadow.floor = depth ? floor : UINT64_MAX;
}

/*
 * Both ends are left out. The stack may be a local array, and then they are also where its
 * function's frame begins and ends. No handler's frame is there: the kernel's own is on top.
 */
static inline bool shadow_is_on_signal_stack(uint64_t address)
{
    uint64_t offset = address - shadow.signal_stack;
    return offset && offset < shadow.signal_stack_size && shadow.signal_stack_size - offset > 16;
}

/*
 * Whether the frame at `sp` is deeper than the stack pointer `now`, and so has been left. The
 * alternate signal stack counts as deeper than the normal one, whatever its address.
 */
static inline bool shadow_is_deeper(uint64_t sp, uint64_t now)
{
    bool is_in_handler = shadow_is_on_signal_stack(now);
    bool was_in_handler = shadow_is_on_signal_stack(sp);
    return sp != NOT_A_CALL && (was_in_handler == is_in_handler ? sp < now : was_in_handler);
}

/*
 * For a signal handler that has interrupted the fast path: if that has written its event but not
 * yet moved the top, this moves it.
 */
void shadow_settle(void);

/*
 * The slow path. Runs `work` on a stack of dwell's own, with hooks off, signals blocked and all
 * registers saved. The functions below, down to shadow_count_dropped_call, are for `work` to call.
 */
void shadow_run_apart(void (*work)(void *argument), void *argument);
const void *shadow_saved_state(void);
/* For one more entry. It may move them all, so pointers to entries are stale afterwards. */
bool shadow_make_room(void);
/* Pushes the entry, and writes an event of that kind. */
void shadow_begin(enum event_kind kind, struct shadow_entry entry);
/* Pops the top entry; if it is a call, with an event of that kind. */
void shadow_end(enum event_kind kind);
/*
 * Reports any ends of calls that were dropped. False if the ring is still full: the reader would
 * then match another event with the wrong open call, so none may be written.
 */
bool shadow_is_in_step(void);
/* Counts a call that should have been shown, but whose EVENT_CALL was not written. */
void shadow_count_dropped_call(void);

/* A page to use outside shadow_run_apart, where no signal handler can enter a hook. */
char *shadow_idle_stack(void);

/* Frees a shadow stack that no code is using any more, and leaves its hooks switched off. */
void shadow_unmap(struct shadow_stack *calls);
void shadow_stop_thread(void);
void shadow_resume_in_child(void);
