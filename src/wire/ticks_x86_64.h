/* The processor's time-stamp counter. */
#pragma once

#include <stdint.h>

/* The kernel chooses this clock source only if it trusts the counter across processors. */
#define TICKS_CLOCK_SOURCE "tsc"

struct tick_halves {
    uint64_t low;
    uint64_t high;
};

static inline struct tick_halves ticks_now_in_halves(void)
{
    struct tick_halves now;
    __asm__ volatile("rdtsc" : "=a"(now.low), "=d"(now.high) : : "memory");
    return now;
}

static inline uint64_t ticks_now(void)
{
    struct tick_halves now = ticks_now_in_halves();
    return now.high << 32 | now.low;
}

/* The fence stops rdtsc from running early, such as before a load of another thread's message. */
static inline uint64_t ticks_now_in_order(void)
{
    __asm__ volatile("lfence" : : : "memory");
    return ticks_now();
}
