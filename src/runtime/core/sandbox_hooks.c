#include "runtime/core/sandbox_hooks.h"

#include <dlfcn.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "runtime/core/connection.h"
#include "runtime/core/host.h"
#include "runtime/core/seccomp_filter.h"

#ifdef PRELOADED
#define EXPORT_WRAPPER(name) \
    EXPORTED __typeof__(sandbox_##name) exported_##name __asm__(#name) \
        __attribute__((alias("sandbox_" #name)));
EACH_SANDBOX_FUNCTION(EXPORT_WRAPPER)
#endif

#define DECLARE_ORIGINAL(name) static __typeof__(sandbox_##name) *original_##name;
EACH_SANDBOX_FUNCTION(DECLARE_ORIGINAL)

#define ORIGINAL(name) (original_##name ?: (sandbox_hooks_find_originals(), original_##name))

void sandbox_hooks_find_originals(void)
{
#define FIND_ORIGINAL(name) original_##name = dlsym(ORIGINALS, #name);
    EACH_SANDBOX_FUNCTION(FIND_ORIGINAL)
}

/* Every system call that dwell's code makes in a program. A test checks it against the source. */
static const short own_calls[] = {
    SYS_clock_gettime,  SYS_close,         SYS_connect,     SYS_faccessat,
    SYS_getcwd,         SYS_geteuid,       SYS_getpid,      SYS_getppid,
    SYS_getsockopt,     SYS_gettid,        SYS_madvise,     SYS_mmap,
    SYS_mprotect,       SYS_mremap,        SYS_munlock,     SYS_munmap,
    SYS_nanosleep,      SYS_newfstatat,    SYS_openat,      SYS_ppoll,
    SYS_prctl,          SYS_pread64,       SYS_prlimit64,   SYS_process_vm_readv,
    SYS_read,           SYS_readlinkat,    SYS_recvmsg,     SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn,  SYS_sched_yield, SYS_sendto,
    SYS_sigaltstack,    SYS_socket,        SYS_tgkill,      SYS_timer_create,
    SYS_timer_delete,   SYS_timer_settime, SYS_tkill,
};

/* A NULL filter means strict mode, which forbids all of those calls, and rdtsc too. */
__attribute__((noinline)) static void prepare_for_filter(const struct sock_fprog *filter)
{
    struct system_call_set forbidden = {0};
    for (size_t i = 0; i < sizeof own_calls / sizeof *own_calls; i++)
        if (!filter || !seccomp_filter_allows(filter, MACHINE_AUDIT_ARCH, (uint32_t)own_calls[i]))
            forbidden.words[own_calls[i] / 64] |= UINT64_C(1) << own_calls[i] % 64;
#ifdef PRELOADED
    host_before_seccomp(&forbidden);
#endif
    connection_heed_filter(&forbidden);
}

/* Libraries ask what the kernel supports by passing a null filter, or flags that are not valid. */
static void watch_seccomp(long operation, long flags, long argument)
{
    const struct sock_fprog *filter = (const struct sock_fprog *)argument;
    if (operation == SECCOMP_SET_MODE_STRICT && !flags && !filter)
        prepare_for_filter(NULL);
    else if (operation == SECCOMP_SET_MODE_FILTER && filter && filter->filter && filter->len)
        prepare_for_filter(filter);
}

static void watch_prctl(long option, long mode, long argument)
{
    if ((int)option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT)
        watch_seccomp(SECCOMP_SET_MODE_STRICT, 0, 0);
    else if ((int)option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER)
        watch_seccomp(SECCOMP_SET_MODE_FILTER, 0, argument);
}

long sandbox_prctl(long option, long a, long b, long c, long d)
{
    watch_prctl(option, a, b);
    return ORIGINAL(prctl)(option, a, b, c, d);
}

long sandbox_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_seccomp)
        watch_seccomp((unsigned)a, (unsigned)b, c);
    else if (number == SYS_prctl)
        watch_prctl(a, b, c);
#ifdef PRELOADED
    else if (number == SYS_rt_sigaction && host_emulates_sigaction((int)a, (void *)b, (void *)c))
        return 0;
#endif
    return ORIGINAL(syscall)(number, a, b, c, d, e, f);
}
