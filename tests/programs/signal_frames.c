/* Works inside a signal handler, inside the vDSO, and on a coroutine's stack. */
#include <signal.h>
#include <ucontext.h>

#include "burn.h"

DISTINCT static void in_handler(int number)
{
    (void)number;
    BURN(200);
}

DISTINCT static void raiser(void)
{
    raise(SIGUSR1);
    NO_TAIL_CALL();
}

DISTINCT static void clock_reader(void)
{
    struct timespec now;
    for (long until = thread_cpu_ms() + 200; thread_cpu_ms() < until;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

DISTINCT static void coroutine_leaf(void)
{
    BURN(200);
}

DISTINCT static void coroutine(void)
{
    coroutine_leaf();
    NO_TAIL_CALL();
}

int main(void)
{
    signal(SIGUSR1, in_handler);
    raiser();
    clock_reader();
    static ucontext_t here;
    static ucontext_t there;
    static char stack[1 << 16];
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    return swapcontext(&here, &there);
}
