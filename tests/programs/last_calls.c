/* Prints its id, waits for a line, and calls `leaf` for 50 ms: with an argument, in a fork. */
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static volatile int total;

KEPT static void leaf(void)
{
    total += total % 7;
}

KEPT static void repeat(void)
{
    for (long end = thread_cpu_ms() + 50; thread_cpu_ms() < end;)
        for (int i = 0; i < 10000; i++)
            leaf();
}

int main(int argc, char **argv)
{
    (void)argv;
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    if (argc > 1 && fork())
        wait(NULL);
    else
        repeat();
    return 0;
}
