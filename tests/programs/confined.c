/* Legal things that would be fatal if dwell's code in the program did not look out for them. */
#include <dwell.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

enum {
    TIMER_SIGNAL = 33
};

KEPT void work(void)
{
    for (int i = 0; i < 10000; i++) {
        DWELL_SCOPE("work");
    }
    for (volatile long i = 0; i < 50000000; i++)
        continue;
}

static void *allocate_and_work(void *unused)
{
    void *volatile block = malloc(16 << 20);
    free(block);
    work();
    return unused;
}

/* Not through libc, so no stand-in sees it. */
static long raw_call(long number, long a, long b, long c, long d)
{
#if defined(__aarch64__)
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x8 __asm__("x8") = number;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
    return x0;
#else
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#endif
}

static void die_on(unsigned number, bool is_raw)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK((is_raw ? raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0)
                  : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) == 0);
}

static void work_in_strict_mode(void)
{
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    work();
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    syscall(SYS_exit, 0);
}

static char *volatile handled_at;

static void note_place(int signal)
{
    (void)signal;
    handled_at = __builtin_frame_address(0);
    /* One round lasts only a few of the kernel's ticks, which a busy machine can give to others. */
    for (int round = 0; round < 8; round++)
        work();
    NO_TAIL_CALL();
}

/* Handlers of a program with a smaller signal stack run on dwell's. */
#if defined(__x86_64__)
#define ROOMY_STACK 8192
#else
#define ROOMY_STACK 20480
#endif

static void use_signal_stack(size_t size)
{
    static char room[64 << 10];
    stack_t seen;
    CHECK(sigaltstack(NULL, &seen) == 0 && seen.ss_flags == SS_DISABLE && !seen.ss_sp);
    char *start = room + sizeof room - size;
    CHECK(sigaltstack(&(stack_t){.ss_sp = start, .ss_size = size}, &seen) == 0);
    CHECK(seen.ss_flags == SS_DISABLE);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_place, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    CHECK(size < ROOMY_STACK || (handled_at > start && handled_at < start + size));
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &seen) == 0);
    CHECK(seen.ss_sp == start && seen.ss_size == size && !seen.ss_flags);
    CHECK(sigaltstack(&(stack_t){.ss_sp = start, .ss_size = 100}, NULL) == -1);
    CHECK(sigaltstack(NULL, &seen) == 0 && seen.ss_flags == SS_DISABLE);
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    const char *mode = arguments[1];
    unsigned number = count > 2 ? (unsigned)strtoul(arguments[2], NULL, 10) : 0;
    const long default_action[4] = {0};
    dwell_instant("before");
    if (strcmp(mode, "strict") == 0)
        work_in_strict_mode();
    else if (strcmp(mode, "filter") == 0 || strcmp(mode, "raw_filter") == 0)
        die_on(number, *mode == 'r');
    else if (strcmp(mode, "reset") == 0)
        syscall(SYS_rt_sigaction, TIMER_SIGNAL, default_action, NULL, 8);
    else if (strcmp(mode, "raw_reset") == 0)
        raw_call(SYS_rt_sigaction, TIMER_SIGNAL, (long)default_action, 0, 8);
    else if (strcmp(mode, "signal_stack") == 0)
        use_signal_stack(number);
    if (count > 3)
        execv(arguments[3], arguments + 3);
    for (int i = strcmp(mode, "reset") == 0 ? 20 : 1; i > 0; i--) /* enough for the timer's ticks */
        work();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate_and_work, NULL) == 0);
    pthread_join(thread, NULL);
    puts("done");
    return 0;
}
