/* A master with as many workers as its argument says, each of which wakes every few milliseconds.
 * Each line of input is answered with the longest that any has gone without waking since the last,
 * in nanoseconds. They do not spin, as there are more of them than cores. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    TICK_US = 5000
};

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void tick(atomic_long *largest_gap)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (long last = now_ns();;) {
        usleep(TICK_US);
        long now = now_ns(), largest = *largest_gap;
        while (now - last > largest &&
               !atomic_compare_exchange_weak(largest_gap, &largest, now - last))
            continue;
        last = now;
    }
}

int main(int count, char **arguments)
{
    atomic_long *largest_gap =
        mmap(NULL, sizeof *largest_gap, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (count != 2 || largest_gap == MAP_FAILED || setvbuf(stdout, NULL, _IOLBF, 0))
        return 1;
    for (long workers = strtol(arguments[1], NULL, 10); workers > 0; workers--)
        if (!fork())
            tick(largest_gap);
    puts("ready");
    while (getchar() == '\n')
        printf("%ld\n", atomic_exchange(largest_gap, 0));
    return 0;
}
