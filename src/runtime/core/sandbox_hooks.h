/*
 * Wrappers of `prctl` and `syscall`, by which a program confines itself. They learn what its
 * seccomp filter forbids before it takes effect, so that dwell never gets the program killed.
 */
#pragma once

#include "runtime/core/thread_hooks.h"

#define EACH_SANDBOX_FUNCTION(apply) apply(prctl) apply(syscall)

/* Like libc's variadic versions, these read every possible argument, however many were passed. */
long sandbox_prctl(long option, long a, long b, long c, long d);
long sandbox_syscall(long number, long a, long b, long c, long d, long e, long f);

void sandbox_hooks_find_originals(void);
