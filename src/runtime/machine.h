/*
 * The processor-specific parts of the code inside the program. System calls are made directly:
 * libc's wrappers set errno, are cancellation points, and may be replaced by the program.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "wire/session.h"

#define EXPORTED __attribute__((visibility("default")))
/* This model never allocates, so it is safe in signal handlers and in malloc. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Returns the result, or minus the error number. */
long machine_system_call(long number, long a, long b, long c, long d, long e, long f);

#define SYSTEM_CALL(name, ...) SYSTEM_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...) \
    machine_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline pid_t machine_thread_id(void)
{
    return (pid_t)SYSTEM_CALL(gettid);
}

/* As the kernel has it, which is not as libc has it. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Fills in what the kernel needs to return from the handler. */
void machine_complete_action(struct kernel_action *action);
void machine_read_context(const ucontext_t *context, uint64_t registers[REGISTER_COUNT]);
/* Not memcpy: a sanitizer's would object to the red zones in the program's stack. */
void machine_copy(void *destination, const void *source, size_t size);
/* Makes a function that only returns go to `replacement`. False if its code is not as expected. */
bool machine_redirect_empty_function(void *function, void (*replacement)(void));
