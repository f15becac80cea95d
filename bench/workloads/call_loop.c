/*
 * Usage: call_loop CALLS
 * Prints the wall time and the CPU time of calling a small function, in nanoseconds a call.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Being weak, it is not inlined, cloned or folded into its callers. */
#define CALLED __attribute__((weak, noinline))

static double now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Long enough for uftrace to hook. The calls are independent, so none hides another's cost. */
CALLED long step(long value)
{
    return (value ^ 0x12345678) + 0x1234567;
}

CALLED void make_calls(long count)
{
    for (long i = 0; i < count; i++)
        step(i);
}

CALLED void time_calls(long count)
{
    double wall = now_ns(CLOCK_MONOTONIC), cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
    make_calls(count);
    cpu = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
    wall = now_ns(CLOCK_MONOTONIC) - wall;
    printf("%f %f\n", wall / (double)count, cpu / (double)count);
}

/* A root that the loop is outside of. */
CALLED long elsewhere(void)
{
    return step(0) + 1;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: %s CALLS\n", argv[0]);
        return 2;
    }
    elsewhere();
    time_calls(strtol(argv[1], NULL, 10));
    return 0;
}
