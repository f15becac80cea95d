/* A stopped thread, as aarch64_ptrace.c reads it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

enum call_phase {
    CALL_NONE,
    CALL_IS_NEXT,      /* the pc is at it: the kernel has moved it back, or it has yet to begin */
    CALL_WAS_UNDONE,   /* it failed with EINTR, and we have moved the pc back */
    CALL_IS_BEGINNING, /* at the stop of PTRACE_SYSCALL that comes before it */
    CALL_HAS_ENDED,
};

typedef struct {
    struct user_regs_struct general;
    uint64_t thread_pointer;
    uint64_t first_argument; /* with CALL_HAS_ENDED, when x0 has the result in its place */
    uint8_t phase;
    bool is_interrupted; /* the call has ended, and the pause may be why */
    bool was_redirected; /* so the kernel no longer knows that its call was interrupted */
} thread_registers;
