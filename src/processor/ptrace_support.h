/*
 * The part of a processor's table that the injector uses. These functions read and change a copy of
 * a stopped thread's registers. Only those that are given its id touch the thread itself.
 */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "base/buffer.h"
#include "wire/cut_call.h"
#include "wire/processors.h"

#include PROCESSOR_FILE(thread, h)

/* Where a thread will continue, either at once or when a signal handler returns. */
struct resumption {
    uint64_t pc;
    uint64_t sp;
};

typedef VECTOR(struct resumption) resumption_vector;

/* What a borrowed thread is to do: see capture/inject/remote_call.c. */
struct remote_call {
    uint64_t function; /* or 0, for the system call `number` */
    long number;
    uint64_t arguments[6];
};

/* How to send a thread on an errand. */
struct detour {
    thread_registers registers;
    uint64_t frame_address;
    struct buffer frame; /* to write there; it lets the thread resume its own work without dwell */
    struct buffer vectors; /* the registers that a system call would lose, if there are any */
};

static inline void detour_deinit(struct detour *detour)
{
    buffer_deinit(&detour->frame);
    buffer_deinit(&detour->vectors);
}

struct ptrace_support {
    bool (*get_registers)(pid_t tid, thread_registers *registers);
    bool (*set_registers)(pid_t tid, const thread_registers *registers);
    /* Stores all REGISTER_COUNT of them, by their numbers in DWARF. */
    void (*number_registers)(const thread_registers *registers, uint64_t *numbered);
    struct resumption (*position)(const thread_registers *registers);
    /* 0 until the C library has set it up. */
    uint64_t (*thread_pointer)(const thread_registers *registers);
    /* In Go code, the address of the running goroutine. Elsewhere, any value. */
    uint64_t (*goroutine)(const thread_registers *registers);
    /* Adds the contexts that the kernel has saved for signal handlers in a copy of the stack. */
    void (*find_signal_frames)(uint64_t sp, const uint64_t *words, size_t count,
                               resumption_vector *resumptions);

    /* System calls that a pause has interrupted: see capture/inject/transfers.c. */
    size_t system_call_size; /* of the instruction */
    bool (*is_in_system_call)(const thread_registers *registers);
    /* Whether the kernel will move the thread back to that instruction when it resumes. */
    bool (*will_restart)(const thread_registers *registers);
    /* Makes a call that would fail with EINTR restart instead. False if there is none. */
    bool (*undo_interruption)(thread_registers *registers);
    /* The number, arguments and result of the call that is returning. False if there is none. */
    bool (*read_ended_call)(const thread_registers *registers, struct cut_call *call);
    /*
     * For the finisher at that address to do the rest of the call. `stack` is the thread's stack
     * pointer or, only with FINISHER_CHANGES_STACKS, the top of other free space.
     */
    struct detour (*plan_finishing)(pid_t tid, const thread_registers *registers, uint64_t finisher,
                                    uint64_t stack, const struct cut_call *call);
    /* Tells a finisher that its own call may have been cut short. False if there is no need. */
    bool (*interrupt_finisher)(thread_registers *registers);

    /* The last thing before a thread is let go. */
    void (*prepare_release)(pid_t tid, const thread_registers *registers);

    /* Code that makes a system call, and then loads the registers from the stack and returns. */
    struct text gadget;
    /* `blocked` is the thread's signal mask, which the frame restores. */
    struct detour (*plan_remote_call)(pid_t tid, const thread_registers *registers,
                                      uint64_t blocked, uint64_t gadget,
                                      const struct remote_call *call);
    /* Gives a borrowed thread its own registers back. They may have to change for that. */
    void (*end_remote_call)(pid_t tid, thread_registers *registers, const struct detour *detour);
    /* From the registers after the gadget's system call. */
    int64_t (*remote_call_result)(const thread_registers *registers,
                                  const struct remote_call *call);
};

/* Each processor has its own. */
extern const struct ptrace_support host_ptrace_support;
