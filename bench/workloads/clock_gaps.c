/* A thread watches the clock. Each line of input is answered with the largest gap that it has seen
 * since the last, in nanoseconds. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static atomic_long largest_gap;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *watch_clock(void *unused)
{
    for (long last = now_ns();;) {
        long now = now_ns();
        if (now - last > largest_gap)
            largest_gap = now - last;
        last = now;
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (setvbuf(stdout, NULL, _IOLBF, 0) || pthread_create(&thread, NULL, watch_clock, NULL))
        return 1;
    puts("ready");
    while (getchar() == '\n')
        printf("%ld\n", atomic_exchange(&largest_gap, 0));
    return 0;
}
