/* The target process: its memory at any time, and its threads while they are paused. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"
#include "capture/inject/survey.h"
#include "processor/processor.h"
#include "processor/ptrace_support.h"

/* How long to wait for a thread to stop. */
#define STOP_PATIENCE_NS (5 * SECOND)

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80 /* the stop's signal, under PTRACE_O_TRACESYSGOOD */
};

struct paused_thread {
    pid_t tid;
    thread_registers registers;
    bool is_examined; /* transfers_finish has checked whether its system call was cut short */
};

/* The code that completes a system call which a pause has cut short: see transfers.c. */
struct finisher {
    const void *code;
    size_t size;
    size_t entry_offset;
    uint64_t address; /* of its entry in the process; 0 until it is there */
};

struct tracee {
    pid_t pid;
    int memory;     /* /proc/PID/mem */
    uint64_t entry; /* the program's entry point */
    VECTOR(struct paused_thread) threads;
    u32_vector stopping; /* threads that were told to stop, and have yet to */
    struct survey survey;
    struct finisher finisher;
    bool has_own_filter;  /* of seccomp, as of this pause */
    bool allows_no_calls; /* that filter might kill it for one of ours */
    int64_t paused_at_ns;
    int64_t longest_pause_ns;
};

/* Deinitialise after a failure too. */
struct error *tracee_init(struct tracee *tracee, pid_t pid);
/* It must not be paused: see tracee_leave. */
void tracee_deinit(struct tracee *tracee);

/* From errno, with what the user can do about it. */
struct error *explain_ptrace_denial(pid_t pid);
bool is_traced_by_dwell(pid_t tid);

/* False once it has ended, or has started another. */
bool tracee_runs_same_program(const struct tracee *tracee);
bool tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
/* Stops at the first page that the process itself may not read. Returns how much it read. */
size_t tracee_read_some(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
/* Works on read-only pages too. */
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size);

/* Sleeps between two looks at a thread, for longer as the wait goes on. */
void tracee_back_off(int64_t waited_ns);
/* The signal that a thread with this wait status is about to get, or 0. */
long signal_of_stop(int status);
enum thread_news {
    THREAD_RUNS_ON,
    THREAD_HAS_STOPPED,
    THREAD_HAS_GONE,
};

/* It never waits. A child of dwell's that has ended is left for the recorder to collect. */
enum thread_news tracee_poll_stop(pid_t tid, int *status);
/* The next stop of a thread that is traced. False if it has ended, or takes too long. */
bool tracee_await_stop(pid_t tid, int *status);
/* Takes a thread from any stop to a PTRACE_EVENT_STOP, and passes on signals meanwhile. */
bool tracee_settle(pid_t tid, int status);
/*
 * Lets one paused thread, whose signals are blocked, run until it has set the word at `flag`.
 * Returns the stop that it is then in, or 0 if it has gone.
 */
int tracee_run_until_set(const struct tracee *tracee, pid_t tid, uint64_t flag, bool *is_set);
