/*
 * The processor-specific parts of the code inside the program. System calls are made directly:
 * libc's wrappers set errno, are cancellation points, and may be replaced by the program.
 */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>

#include "wire/processors.h"
#include "wire/session.h"

#include PROCESSOR_FILE(inline, h)

#define EXPORTED __attribute__((visibility("default")))
/* The initial-exec TLS model never allocates, so it is safe in signal handlers and in malloc. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The system calls that the program's seccomp filter would refuse, or kill it for. */
extern __attribute__((visibility("hidden"))) struct system_call_set machine_forbidden_calls;

/* Returns the result, or minus the error number: EPERM, with no call made, if it is forbidden. */
long machine_system_call(long number, long a, long b, long c, long d, long e, long f);

#define SYSTEM_CALL(name, ...) SYSTEM_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...) \
    machine_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline pid_t machine_thread_id(void)
{
    return (pid_t)SYSTEM_CALL(gettid);
}

/* The result of a system call that maps memory, or NULL. */
static inline void *machine_mapped(long result)
{
    return result < 0 && result > -SMALLEST_PAGE ? NULL : (void *)result;
}

static inline void *machine_map_private(size_t size)
{
    return machine_mapped(
        SYSTEM_CALL(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

/* Keeps what `*memory` holds, perhaps at a new address. False, and no change, if it cannot. */
static inline bool machine_grow_private(void *memory, size_t size, size_t new_size)
{
    void **start = memory;
    void *grown = size ? machine_mapped(SYSTEM_CALL(mremap, *start, size, new_size, MREMAP_MAYMOVE))
                       : machine_map_private(new_size);
    *start = grown ?: *start;
    return grown;
}

/* For private pages. They stop taking memory too, unless the program has locked them. */
static inline void machine_zero_pages(void *start, size_t size)
{
    if (SYSTEM_CALL(madvise, start, size, MADV_DONTNEED) != 0)
        for (volatile uint64_t *word = start; size; size -= sizeof *word)
            *word++ = 0;
}

static inline int64_t machine_now_ns(void)
{
    struct timespec now = {0};
    SYSTEM_CALL(clock_gettime, CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Copies as much as is mapped, and returns how much that was. */
static inline size_t machine_read_safely(void *destination, uintptr_t address, size_t size)
{
    struct iovec to = {.iov_base = destination, .iov_len = size};
    struct iovec from = {.iov_base = (void *)address, .iov_len = size};
    long copied = SYSTEM_CALL(process_vm_readv, machine_thread_id(), &to, 1, &from, 1);
    return copied > 0 ? (size_t)copied : 0;
}

/* Reads the start of a small file. The buffer is left as it was if that fails. */
static inline void machine_read_file(const char *path, char *buffer, size_t size)
{
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    SYSTEM_CALL(read, file, buffer, size);
    SYSTEM_CALL(close, file);
}

/* No thread's real mask is this, as SIGKILL cannot be blocked. */
#define MASK_UNCHANGED UINT64_MAX

/* Returns the mask to restore. */
static inline uint64_t machine_block_signals(void)
{
    static const uint64_t all = UINT64_MAX;
    uint64_t previous = MASK_UNCHANGED;
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all, &previous, sizeof previous);
    return previous;
}

/* Ignores machine_forbidden_calls, which may have changed since, or signals would stay blocked. */
void machine_restore_signals(uint64_t mask);

/* The kernel's struct sigaction, whose layout differs from libc's. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Fills in what the kernel needs to return from the handler. */
void machine_complete_action(struct kernel_action *action);
void machine_read_context(const ucontext_t *context, uint64_t registers[REGISTER_COUNT]);
/*
 * If the registers are like those that the kernel starts a handler with: the context that it has
 * saved for that, and the signal. Otherwise NULL.
 */
const ucontext_t *machine_context_at_handler(const uint64_t registers[REGISTER_COUNT], int *signal);
/* Whether a signal caught the thread as it returned from a system call. */
bool machine_left_system_call(const uint64_t registers[REGISTER_COUNT]);
/* Stores the caller's callee-saved registers, stack pointer and program counter. */
void machine_read_registers(uint64_t registers[REGISTER_COUNT]);
/* Not memcpy, which a sanitizer intercepts: it would report our reads of its stack red zones. */
void machine_copy(void *destination, const void *source, size_t size);
/* Makes a function that only returns go to `replacement`. False if its code is not as expected. */
bool machine_redirect_empty_function(void *function, void (*replacement)(void));
