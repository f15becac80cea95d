/* Stops all the threads of a process with ptrace, and lets them go again. */
#pragma once

#include "capture/inject/library.h"

/*
 * Stops all its threads. Call tracee_resume afterwards, even after a failure: until then, dwell
 * cannot be suspended.
 */
struct error *tracee_pause(struct tracee *tracee);
/* The same, and it arranges for the system calls that this cut short to be finished. */
struct error *pause_gently(struct tracee *tracee, const struct injected_library *library);
/* Lets it run between two pauses of a series. dwell still cannot be suspended. */
void tracee_release(struct tracee *tracee);
/* Lets it run, and ends the series. */
void tracee_resume(struct tracee *tracee);
/* Resumes it if it is paused, and deinitialises it. */
void tracee_leave(struct tracee *tracee);
/* When work that begins now should stop, and leave the rest to the next pause. */
int64_t tracee_work_deadline(const struct tracee *tracee);

/* Tells one thread to stop, and does not wait. Call stop_guard_end_brief later. Sets errno. */
bool tracee_interrupt(struct tracee *tracee, pid_t tid);
bool tracee_is_stopping(const struct tracee *tracee, pid_t tid);
/* Moves the threads that have stopped from `stopping` to `threads`. False if there were none. */
bool tracee_collect_stops(struct tracee *tracee);
/* Lets those go, and arranges for the system calls that were cut short to be finished. */
void tracee_release_stopped(struct tracee *tracee);

/* Whether dwell may use ptrace even on a child of its own. */
struct error *tracee_try_on_child(void);
/* Starts tracing a child that has yet to exec. */
struct error *tracee_catch_exec(pid_t pid);
/* Waits until that child execs or ends, and passes on the signals that stop it meanwhile. */
void tracee_await_exec(pid_t pid);
/* Leaves it paused before its first instruction. */
struct error *tracee_init_at_exec(struct tracee *tracee, pid_t pid);
/* The same, for one whose stop at exec has been waited for. */
struct error *tracee_init_caught(struct tracee *tracee, pid_t pid);
/* Runs it from there until its C library has set up thread-local storage. */
struct error *tracee_run_to_thread_pointer(struct tracee *tracee);
