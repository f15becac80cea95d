/* Profiles itself with SIGPROF, after resetting every signal as a daemon would. */
#include <signal.h>
#include <sys/time.h>

#include "burn.h"

/* The clock of ITIMER_PROF, which libc does not name. It counts ticks, so load makes it drift. */
#define CLOCK_PROF ((clockid_t)-8)

static volatile sig_atomic_t ticks;

static void on_tick(int number, siginfo_t *info, void *context)
{
    (void)context;
    CHECK(number == SIGPROF && info->si_code == SI_KERNEL);
    ticks++;
}

DISTINCT static void work(void)
{
    BURN(500);
}

int main(void)
{
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, SIG_DFL);
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO}, NULL);
    long began_ms = clock_ms(CLOCK_PROF);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    work();
    printf("%d %ld\n", ticks, clock_ms(CLOCK_PROF) - began_ms);
    return 0;
}
