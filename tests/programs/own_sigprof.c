/* Profiles itself with SIGPROF, after resetting every signal as a daemon would. */
#include <signal.h>
#include <sys/time.h>

#include "burn.h"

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
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    work();
    printf("%d\n", ticks);
    return 0;
}
