/* The processor's part in working on a paused process. */
#pragma once

#include "capture/inject/tracee.h"
#include "wire/cut_call.h"

/* Where a thread will go on, now or when a signal handler returns. */
struct resumption {
    uint64_t pc;
    uint64_t sp;
};

typedef VECTOR(struct resumption) resumption_vector;

/* Has a call that the pause made fail with EINTR begin again. False if there was none. */
bool machine_undo_interruption(struct user_regs_struct *registers);
/* The number, arguments and result of the call that a thread is returning from. False if none. */
bool machine_read_ended_call(const struct user_regs_struct *registers, struct cut_call *call);
/* Sends the thread to the tracee's finisher. */
void machine_start_finishing(const struct tracee *tracee, struct paused_thread *thread,
                             const struct cut_call *call);
/* Whether the call that it is returning from is one that a finisher has made. */
bool machine_is_finishing(const struct tracee *tracee, const struct paused_thread *thread);
/* Tells that finisher that its call may have been cut short in turn. */
void machine_continue_finishing(struct paused_thread *thread);
bool machine_has_thread_pointer(const struct user_regs_struct *registers);
void machine_list_resumptions(const struct tracee *tracee, const struct paused_thread *thread,
                              resumption_vector *resumptions);

/*
 * Has a paused thread make a system call; or, with a `function`, call that. The result is the
 * kernel's, so minus an error number on failure. Left alone at any point, the thread goes back to
 * what it was doing.
 */
int64_t machine_run(struct tracee *tracee, uint64_t function, long number,
                    const uint64_t arguments[6]);

/*
 * Calls a function without stopping at each of its system calls, which costs ten times as much as
 * most of them do. It must set the word at `done_flag`, and then wait. False if it did not.
 */
bool machine_run_freely(struct tracee *tracee, uint64_t function, uint64_t argument,
                        uint64_t done_flag);

/* For such calls, some code is put at the program's entry. Its size, if it was left there; or 0. */
size_t machine_find_left_gadget(const struct tracee *tracee);

#define REMOTE_SYSTEM_CALL(tracee, name, ...) \
    machine_run(tracee, 0, SYS_##name, (const uint64_t[6]){__VA_ARGS__})
#define REMOTE_CALL(tracee, function, ...) \
    machine_run(tracee, function, 0, (const uint64_t[6]){__VA_ARGS__})
