/* A system call without libc. It returns the result, or minus the error number. */
#pragma once

#include "wire/processors.h"

/*
 * Use machine_system_call where that is linked, as it heeds the program's seccomp filter. This is
 * always inlined, for the finisher, which may be copied into a process by itself.
 */
static inline __attribute__((always_inline)) long
machine_enter_kernel(long number, long a, long b, long c, long d, long e, long f);

#include PROCESSOR_FILE(system_call, h)
