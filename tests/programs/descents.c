/*
 * Ordinary ways to have a stack that is larger than the kernel's copy. No function's address is
 * taken but the thread's.
 *
 *   descents MODE MILLISECONDS [no_breakpoints]
 *   descents      fails if there are no hardware breakpoints
 */
#include <limits.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "burn.h"

#ifndef LINKAGE
#define LINKAGE
#endif
#define FUNCTION LINKAGE __attribute__((noinline))

enum {
    FRAME_SIZE = 256,
    LEVELS = 4096, /* over 1 MiB */
    HUGE_FRAME = 200 << 10,
    TICK_MS = 50,
    PHASE_TICKS = 10,
    QUICK = 10000,  /* steps, for a few microseconds */
    BRISK = 300000, /* for about 0.1 ms */
    SLOW = 10000000,
};

static volatile sig_atomic_t ticks;
static volatile int last_tick;
static volatile long steps;
static volatile int in_b;

#define LEAF(name) \
    FUNCTION void name(void) \
    { \
        for (long i = steps; i && ticks < last_tick; i--) \
            __asm__ volatile("" : : "r"(#name)); \
    }
LEAF(leaf_a)
LEAF(leaf_b)

#define WORK() (in_b ? leaf_b() : leaf_a())

FUNCTION void recurse(int levels)
{
    char frame[FRAME_SIZE];
    if (levels)
        recurse(levels - 1);
    else
        WORK();
    used(frame);
}

FUNCTION void via_a(void)
{
    in_b = 0;
    recurse(LEVELS);
    NO_TAIL_CALL();
}

FUNCTION void via_b(void)
{
    in_b = 1;
    recurse(LEVELS);
    NO_TAIL_CALL();
}

FUNCTION void huge_frame(void)
{
    char buffer[HUGE_FRAME];
    used(buffer);
    WORK();
    used(buffer);
}

FUNCTION void *descend_repeatedly(void *unused)
{
    while (ticks < last_tick)
        via_a();
    return unused;
}

FUNCTION void take_turns(void)
{
    while (ticks < last_tick) {
        if (ticks / PHASE_TICKS % 2)
            via_b();
        else
            via_a();
    }
}

FUNCTION void call_huge_frame(void)
{
    while (ticks < last_tick)
        huge_frame();
}

/* Two recursive calls, in an order that no list of entrances tells. */
FUNCTION void branch(int levels)
{
    char frame[FRAME_SIZE];
    if (!levels) {
        WORK();
    } else if (levels % 3) {
        branch(levels - 1);
    } else {
        branch(levels - 1);
        __asm__ volatile("nop"); /* so that the compiler cannot merge the two */
    }
    used(frame);
}

/* Two such frames take turns at one address. */
FUNCTION void other_huge_frame(void)
{
    char buffer[HUGE_FRAME];
    used(buffer);
    leaf_b();
    used(buffer);
}

FUNCTION void call_two_huge_frames(void)
{
    while (ticks < last_tick) {
        huge_frame();
        other_huge_frame();
    }
}

/* Leaves none for dwell, as a debugger may. */
static int take_breakpoints(void)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_BREAKPOINT,
                                         .bp_type = HW_BREAKPOINT_X,
                                         .bp_addr = (unsigned long)abort,
                                         .bp_len = sizeof(long),
                                         .exclude_kernel = 1};
    int taken = 0;
    while (syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) >= 0)
        taken++;
    return taken;
}

static void on_tick(int signal)
{
    (void)signal;
    ticks++;
}

static long steps_of(const char *mode)
{
    if (strstr(mode, "once"))
        return LONG_MAX;
    if (strstr(mode, "quick"))
        return QUICK;
    return strstr(mode, "slow") ? SLOW : BRISK;
}

int main(int count, char **arguments)
{
    if (count == 1)
        return !take_breakpoints();
    const char *mode = arguments[1];
    last_tick = (int)strtol(arguments[2], NULL, 10) / TICK_MS;
    if (count > 3)
        take_breakpoints();
    signal(SIGVTALRM, on_tick);
    struct timeval tick = {.tv_usec = TICK_MS * 1000};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){tick, tick}, NULL);
    steps = steps_of(mode);
    pthread_t thread;
    if (strstr(mode, "thread")) {
        CHECK(pthread_create(&thread, NULL, descend_repeatedly, NULL) == 0);
        pthread_join(thread, NULL);
    } else if (strstr(mode, "phases")) {
        take_turns();
    } else if (strstr(mode, "two")) {
        call_two_huge_frames();
    } else if (strstr(mode, "huge")) {
        call_huge_frame();
    } else if (strstr(mode, "branching")) {
        branch(LEVELS);
    } else if (strstr(mode, "once")) {
        via_b();
    } else {
        descend_repeatedly(NULL);
    }
    return 0;
}
