/*
 * steady FILE LIBRARY: creates the file, and forks a child that loads the library and calls it.
 * Until that ends, it works in steps that each have a span, a call, an allocation and some CPU
 * time. It prints how many there were, the longest one and their CPU time, in milliseconds.
 * With -DLIBRARY it is that library.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"

#include "burn.h"

enum parity {
    EVEN,
    ODD
};

#ifdef LIBRARY
int traced_late(enum parity parity)
{
    return (int)parity + 41;
}
#else
#include <dwell.h>

static double read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

KEPT int traced_step(int step, enum parity parity)
{
    void *volatile block = malloc(1000);
    free(block);
    for (volatile int i = 0; i < 400000; i++)
        continue;
    return step + (int)parity;
}

KEPT static void take_step(int step)
{
    DWELL_SCOPE("step");
    traced_step(step, step % 2 ? ODD : EVEN);
    usleep(2000);
}

static int call_library(const char *path)
{
    int (*function)(enum parity) = dlsym(dlopen(path, RTLD_NOW), "traced_late");
    return function(ODD) != 42;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    close(creat(arguments[1], 0666));
    pid_t child = fork();
    if (!child)
        return call_library(arguments[2]);
    int steps = 0, status;
    double longest_ms = 0;
    while (!waitpid(child, &status, WNOHANG)) {
        double start_ms = read_ms(CLOCK_MONOTONIC);
        take_step(steps++);
        double step_ms = read_ms(CLOCK_MONOTONIC) - start_ms;
        longest_ms = step_ms > longest_ms ? step_ms : longest_ms;
    }
    printf("%d %.0f %.0f\n", steps, longest_ms, read_ms(CLOCK_THREAD_CPUTIME_ID));
    return status != 0;
}
#endif
