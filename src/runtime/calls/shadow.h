/*
 * The shown calls that a thread is in. The program's returns never depend on it: if it is wrong, as
 * after an unseen switch of stacks, only the trace is.
 */
#pragma once

#include "runtime/calls/machine.h"
#include "runtime/core/ring_writer.h"

/* The `sp` of an entry that is no call: the bottom, or where the thread left a stack. */
#define NOT_A_CALL UINT64_MAX

enum {
    CALL_WAS_LOST = 1 << 8 /* beside enum site_flag */
};

struct shadow_entry {
    uint64_t sp; /* where its return address is */
    union {
        struct {
            uint32_t site;
            uint32_t flags;
        };
        uint64_t left_at; /* the stack pointer that would resume the entries below */
    };
};

struct shadow_stack {
    /* A thunk goes on at once if the stack pointer is below its floor. */
    uint64_t floor;
    uint64_t root_floor;
    struct shadow_entry *top;
    struct shadow_entry *depth_zero; /* the top less this is the depth */
    struct shadow_entry *end;        /* the top stays below it */
    bool is_plain;                   /* its next event can be one word */
    bool is_stopped;
    /* Between an event and its effect here, a signal handler can tell what was about to happen. */
    struct shadow_entry *intended_top;
    uint64_t intended_position;
    uint64_t intended_word;

    struct shadow_entry *bottom; /* these two are NULL until the thread needs them */
    struct shadow_memory *memory;
    uint64_t unwritten_ends;
    uint64_t signal_stack;
    uint64_t signal_stack_size;
    struct ring_writer callers;
    uint64_t older_stub_slot; /* of the outermost call that an earlier recorder left open */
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

/* Whether a frame at `sp` has gone, if the thread is at `now`. A signal stack is the deepest. */
static inline bool shadow_is_deeper(uint64_t sp, uint64_t now)
{
    bool is_in_handler = now - shadow.signal_stack < shadow.signal_stack_size;
    bool was_in_handler = sp - shadow.signal_stack < shadow.signal_stack_size;
    return sp != NOT_A_CALL && (was_in_handler == is_in_handler ? sp < now : was_in_handler);
}

void shadow_settle(void);

/*
 * Runs `work` where it may do anything: with the hooks off and signals blocked, all registers
 * saved, and on a stack of our own. The rest of these are for it to call.
 */
void shadow_run_apart(void (*work)(void *argument), void *argument);
const void *shadow_saved_state(void);
/* For one more entry. It may move them all, so pointers to entries are stale afterwards. */
bool shadow_make_room(void);
/* Pushes the entry, and writes an event of that kind. */
void shadow_begin(enum event_kind kind, struct shadow_entry entry);
/* Pops the top entry; if it is a call, with an event of that kind. */
void shadow_end(enum event_kind kind);
/* Whether the next event would be read against the right open calls. */
bool shadow_is_in_step(void);
/* For a call that would have been shown, and whose beginning is not written. */
void shadow_count_dropped_call(void);

/* For a shadow stack that no code can be using any more. It is left as a stopped one. */
void shadow_unmap(struct shadow_stack *calls);
void shadow_stop_thread(void);
void shadow_resume_in_child(void);
