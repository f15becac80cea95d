/* Stacks that the kernel's copy falls short of. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum {
    TICKS = 15,
    FRAME_SIZE = 256,
    LEVELS = 4096 /* over 1 MiB */
};

/* Not passed down, so that the frames between a caller and its leaf are the same for both. */
static void (*volatile leaf)(void);
static volatile long steps;

#define LEAF(name) \
    KEPT void name(void) \
    { \
        for (long i = steps; i; i--) \
            __asm__ volatile("" : : "r"(#name)); \
    }
LEAF(leaf_a)
LEAF(leaf_b)

KEPT void recurse(int levels)
{
    char frame[FRAME_SIZE];
    if (levels)
        recurse(levels - 1);
    else
        leaf();
    used(frame);
}

static volatile int depth_is_one_frame;

KEPT void one_deep_frame(void)
{
    char frame[LEVELS * FRAME_SIZE];
    memset(used(frame), 1, 64 << 10); /* so that the kernel's copy meets no untouched page */
    leaf();
    used(frame);
}

#define CALLER(name, its_leaf) \
    KEPT void name(void) \
    { \
        leaf = its_leaf; \
        if (depth_is_one_frame) \
            one_deep_frame(); \
        else \
            recurse(LEVELS); \
        NO_TAIL_CALL(); \
    }
CALLER(via_a, leaf_a)
CALLER(via_b, leaf_b)

KEPT void with_unused_buffer(void)
{
    char buffer[32 << 10];
    used(buffer);
    leaf_a();
    NO_TAIL_CALL();
}

KEPT void with_huge_frame(void)
{
    char buffer[200 << 10];
    memset(used(buffer), 1, sizeof buffer);
    leaf_a();
    leaf_b();
    NO_TAIL_CALL();
}

static volatile sig_atomic_t ticks;

static void on_tick(int signal)
{
    (void)signal;
    ticks++;
}

/* A loop that read a clock would be preempted there on a busy machine, and not in its depths. */
static void count_ticks_of_cpu_time(void)
{
    signal(SIGVTALRM, on_tick);
    struct timeval tick = {.tv_usec = 100000};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){tick, tick}, NULL);
}

static void *repeat(void *function)
{
    for (count_ticks_of_cpu_time(); ticks < TICKS;)
        ((void (*)(void))function)();
    return NULL;
}

/* They take turns of five ticks; or with a `share` of a hundred for the second, at random. */
static void take_turns(unsigned share, long last_tick)
{
    count_ticks_of_cpu_time();
    for (unsigned state = 1; ticks < last_tick; state = state * 1103515245 + 12345) {
        if (share ? (state >> 16) % 100 < share : ticks / 5 % 2)
            via_b();
        else
            via_a();
    }
}

KEPT long traced(const char *text, long number)
{
    return *text + number;
}

KEPT void traced_root(void)
{
    for (long i = 0; i < 1000; i++)
        steps = traced("text", i);
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    const char *mode = arguments[1];
    steps = 2000000;
    pthread_t thread;
    if (strcmp(mode, "recursion") == 0) {
        repeat(via_a);
    } else if (strcmp(mode, "unused_buffer") == 0) {
        repeat(with_unused_buffer);
    } else if (strcmp(mode, "unused_buffer_in_thread") == 0) {
        CHECK(pthread_create(&thread, NULL, repeat, with_unused_buffer) == 0);
        pthread_join(thread, NULL);
    } else if (strcmp(mode, "huge_frame") == 0) {
        repeat(with_huge_frame);
    } else if (strcmp(mode, "turns") == 0 || strcmp(mode, "turns_over_one_frame") == 0) {
        depth_is_one_frame = strcmp(mode, "turns") != 0;
        take_turns((unsigned)strtoul(arguments[2], NULL, 10),
                   count > 3 ? strtol(arguments[3], NULL, 10) : TICKS);
    } else if (strcmp(mode, "undumpable") == 0) {
        traced_root();
        prctl(PR_SET_DUMPABLE, 0);
        if (fork())
            wait(NULL);
        else
            repeat(traced_root);
    } else if (strcmp(mode, "traced") == 0) {
        repeat(traced_root);
    }
    return 0;
}
