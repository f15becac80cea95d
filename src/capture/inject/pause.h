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

/* Starts tracing a child that has yet to exec. */
struct error *tracee_catch_exec(pid_t pid);
/* Waits until that child execs or ends, and passes on the signals that stop it meanwhile. */
void tracee_await_exec(pid_t pid);
/* Leaves it paused before its first instruction; or, if asked, once it has a thread pointer. */
struct error *tracee_init_at_exec(struct tracee *tracee, pid_t pid, bool awaits_thread_pointer);
