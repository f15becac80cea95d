/* Prints its id, waits for a line, calls `leaf` for 50 ms and ends. With an argument, a fork calls.
 */
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile int total;

__attribute__((noinline)) static void leaf(void)
{
    total += total % 7;
}

__attribute__((noinline)) static void repeat(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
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
