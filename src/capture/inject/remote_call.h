/* Runs a system call or a function in a paused process. */
#pragma once

#include <sys/syscall.h>

#include "capture/inject/tracee.h"

/* The result is as the kernel's: minus an error number on failure. */
int64_t remote_call_run(struct tracee *tracee, const struct remote_call *call);

/*
 * Calls a function without stopping at each of its system calls, as a stop costs ten times as much
 * as most of them do. The function must set the word at `done_flag`, and then wait to be stopped.
 * False if it did not.
 */
bool remote_call_run_until_set(struct tracee *tracee, uint64_t function, uint64_t argument,
                               uint64_t done_flag);

/* The size of the gadget, if a dwell that was killed has left it at the program's entry; or 0. */
size_t remote_call_find_left_gadget(const struct tracee *tracee);

#define REMOTE_SYSTEM_CALL(tracee, name, ...) \
    remote_call_run(tracee, &(struct remote_call){.number = SYS_##name, .arguments = {__VA_ARGS__}})
#define REMOTE_CALL(tracee, address, ...) \
    remote_call_run(tracee, \
                    &(struct remote_call){.function = (address), .arguments = {__VA_ARGS__}})
