/*
 * Runs unsampled, sleeps, and is then sampled again, as a thread is whose bursts the sampler keeps
 * missing. Argument: the sampler to elude, timer or ptrace.
 */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static void mask_every_signal(int how)
{
    uint64_t all = UINT64_MAX;
    CHECK(syscall(SYS_rt_sigprocmask, how, &all, NULL, sizeof all) == 0);
}

KEPT static void elude_timer(void)
{
    mask_every_signal(SIG_BLOCK);
    BURN(600);
    usleep(400000);
    mask_every_signal(SIG_UNBLOCK);
    NO_TAIL_CALL();
}

/* The recorder is the parent. It may be holding this thread unless that has just slept. */
KEPT static void elude_ptrace(void)
{
    BURN(40);
    usleep(100000);
    CHECK(kill(getppid(), SIGSTOP) == 0);
    usleep(50000);
    BURN(100);
    CHECK(kill(getppid(), SIGCONT) == 0);
    usleep(900000);
}

KEPT static void afterwards(void)
{
    BURN(300);
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    if (strcmp(arguments[1], "timer") == 0)
        elude_timer();
    else
        elude_ptrace();
    afterwards();
    printf("%ld\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID));
}
