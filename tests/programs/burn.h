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

static inline __attribute__((always_inline)) long clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define thread_cpu_ms() clock_ms(CLOCK_THREAD_CPUTIME_ID)

/*
 * Reading the thread's clock lets the kernel switch threads between two ticks. On a busy machine a
 * thread that kept doing so would hardly meet a tick, and so the timer sampler would miss it.
 */
#define BURN(milliseconds) \
    for (long until = thread_cpu_ms() + (milliseconds), left; \
         (left = until - thread_cpu_ms()) > 0;) \
        for (long check = clock_ms(CLOCK_MONOTONIC) + left - 1, step = 0; \
             step < 400000 || (step = 0, clock_ms(CLOCK_MONOTONIC) < check); step++) \
    __asm__ volatile("")

/* Stops the compiler from removing an allocation that nothing reads. */
static inline __attribute__((always_inline)) void *used(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}
