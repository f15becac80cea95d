/* Another process: its memory at any time, and its threads while they are paused. */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "base/error.h"
#include "capture/inject/survey.h"

struct paused_thread {
    pid_t tid;
    struct user_regs_struct registers;
    bool is_examined; /* for a call that was cut short */
};

/* The code that does the rest of such a call: see transfers.c. */
struct finisher {
    const void *code;
    size_t size;
    size_t entry_offset;
    uint64_t address; /* of its entry in the process; 0 until it is there */
};

struct tracee {
    pid_t pid;
    int memory;
    uint64_t entry; /* its program's, whose code never runs again */
    VECTOR(struct paused_thread) threads;
    u32_vector stopping; /* threads that were told to stop, and have yet to */
    struct survey survey;
    struct finisher finisher;
    int64_t paused_at_ns;
    int64_t longest_pause_ns;
};

/* Deinitialise after a failure too. */
struct error *tracee_init(struct tracee *tracee, pid_t pid);
/* Resumes it, if it is paused. */
void tracee_deinit(struct tracee *tracee);

/* Stops all its threads. dwell cannot be suspended until it resumes them, as it must even after a
 * failure. */
struct error *tracee_pause(struct tracee *tracee);
void tracee_resume(struct tracee *tracee);
/* Lets it run until the next pause of a series, for the whole of which dwell cannot be suspended.
 */
void tracee_release(struct tracee *tracee);
/* Until when work that can be spread over several pauses may go on, if it begins now. */
int64_t tracee_work_deadline(const struct tracee *tracee);

bool is_in_other_pid_namespace(pid_t pid);

/* For a child that has yet to exec. */
struct error *tracee_catch_exec(pid_t pid);
/* Passes its signals on, at each of which it would wait for us, until it execs or ends. */
void tracee_await_exec(pid_t pid);
/* Leaves it paused before its first instruction; or, if asked, once it has a thread pointer. */
struct error *tracee_init_at_exec(struct tracee *tracee, pid_t pid, bool awaits_thread_pointer);

bool tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
/* Stops at what the process could not read itself. Returns how much it read. */
size_t tracee_read_some(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
/* Also where the process cannot write. */
bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size);

/* The next stop of a thread that is traced. False if it has ended, or takes too long. */
bool tracee_await_stop(pid_t tid, int *status);
/* From any stop to one like that of a pause, passing on the signals that come between. */
bool tracee_settle(pid_t tid, int status);
/*
 * Lets one paused thread, whose signals are blocked, run until it has set the word at `flag`.
 * Returns the stop that it is then in, or 0 if it has gone.
 */
int tracee_run_until_set(const struct tracee *tracee, pid_t tid, uint64_t flag, bool *is_set);
