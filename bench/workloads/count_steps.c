/* Prints how many steps it takes in one second, after a fifth of one for a recorder to settle. */
#include <stdio.h>
#include <time.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long count_steps(double length)
{
    long steps = 0;
    for (double end = seconds() + length; seconds() < end;)
        steps++;
    return steps;
}

int main(void)
{
    count_steps(0.2);
    printf("steps %ld\n", count_steps(1));
    return 0;
}
