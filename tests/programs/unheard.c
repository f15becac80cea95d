/*
 * Changes its code while one processor's perf ring is full, and runs the new code on another.
 * Arguments: swap, fork or exec; two plugins; another build of this program; two processors.
 * It goes on at each line of its input, and prints its CPU time at the end.
 */
#include <dlfcn.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

/* At about 100 bytes each, their records are more than the largest ring holds. */
enum {
    MAPPINGS = 60000
};

static void say_and_wait(const char *line)
{
    char cue;
    CHECK(puts(line) >= 0 && fflush(stdout) == 0 && read(STDIN_FILENO, &cue, 1) == 1);
}

static void move_to(const char *processor)
{
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    CPU_SET(atoi(processor), &chosen);
    CHECK(sched_setaffinity(0, sizeof chosen, &chosen) == 0);
}

static void *load(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    return plugin;
}

static void work(void *plugin, int milliseconds)
{
    ((void (*)(int))dlsym(plugin, "run"))(milliseconds);
}

static void fill_ring(void)
{
    void *page = NULL;
    for (int i = 0; i < MAPPINGS; i++) {
        page = mmap(page, 1, PROT_READ | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | (page ? MAP_FIXED : 0), -1, 0);
        CHECK(page != MAP_FAILED);
    }
}

#ifndef AFTERWARDS
#define AFTERWARDS afterwards
#endif

DISTINCT static void AFTERWARDS(void *plugin)
{
    work(plugin, 30);
    say_and_wait("changed");
    work(plugin, 400);
    NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
    CHECK(count == 7);
    const char *change = arguments[1];
    long parents_ms = 0;
    if (strcmp(change, "execed") != 0) {
        move_to(arguments[5]);
        void *first = load(arguments[2]);
        say_and_wait("started");
        work(first, 30);
        fill_ring();
        if (strcmp(change, "exec") == 0) {
            arguments[1] = "execed";
            CHECK(execv(arguments[4], arguments) == 0);
        }
        if (strcmp(change, "fork") == 0) {
            parents_ms = thread_cpu_ms();
            if (fork() > 0)
                return wait(NULL) < 0;
        }
        CHECK(dlclose(first) == 0);
    }
    void *second = load(arguments[3]);
    move_to(arguments[6]);
    AFTERWARDS(second);
    printf("%ld\n", parents_ms + thread_cpu_ms());
    return 0;
}
