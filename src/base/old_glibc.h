/*
 * What glibc 2.28 lacks. The portable build includes this before every file: see
 * cmake/portable.cmake.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYS_close_range __NR_close_range
#define SYS_clone3 __NR_clone3
#define SYS_epoll_pwait2 __NR_epoll_pwait2
#define SYS_futex_waitv __NR_futex_waitv
#define SYS_io_uring_enter __NR_io_uring_enter
#define SYS_openat2 __NR_openat2
#define SYS_pidfd_open __NR_pidfd_open

static inline pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

static inline int tgkill(pid_t pid, pid_t tid, int signal)
{
    return (int)syscall(SYS_tgkill, pid, tid, signal);
}

static inline void closefrom(int lowest)
{
    if (syscall(SYS_close_range, lowest, ~0U, 0) != 0)
        for (int limit = getdtablesize(); lowest < limit; lowest++)
            close(lowest);
}

static inline const char *sigabbrev_np(int signal)
{
    extern const char *const sys_sigabbrev[];
    return signal > 0 && signal < __SIGRTMIN ? sys_sigabbrev[signal] : NULL;
}
