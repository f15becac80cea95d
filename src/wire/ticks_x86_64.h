/* The processor's time-stamp counter. */
#pragma once

#include <stdint.h>

/* The kernel chooses this clock source only if it trusts the counter across processors. */
#define TICKS_CLOCK_SOURCE "tsc"

static inline uint64_t ticks_now(void)
{
    return __builtin_ia32_rdtsc();
}

/* Not read ahead of the instructions before it, so not before what another thread told this one. */
static inline uint64_t ticks_now_in_order(void)
{
    __asm__ volatile("lfence" : : : "memory");
    return ticks_now();
}
