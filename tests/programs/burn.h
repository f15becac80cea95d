/* What the test programs share. BURN spends CPU time where it stands, whatever the load. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Keeps a function whole, under its own name, and out of tail calls' way. */
#define DISTINCT __attribute__((noinline, used))
/* Likewise, and no caller relies on what it does, so its arguments and result stay as written. */
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(90); \
        } \
    } while (0)

static inline __attribute__((always_inline)) long thread_cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define BURN(milliseconds) \
    for (long until = thread_cpu_ms() + (milliseconds); thread_cpu_ms() < until;) \
        for (long step = 0; step < 400000; step++) \
    __asm__ volatile("")

/* Stops the compiler from removing an allocation that nothing reads. */
static inline __attribute__((always_inline)) void *used(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}
