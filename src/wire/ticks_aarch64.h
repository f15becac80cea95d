/* The generic timer's virtual counter. It often ticks at only 25 MHz, so times may be equal. */
#pragma once

#include <stdint.h>

#define TICKS_CLOCK_SOURCE "arch_sys_counter"

struct tick_halves {
    uint64_t low;
    uint64_t high;
};

static inline uint64_t ticks_now(void)
{
    uint64_t now;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now) : : "memory");
    return now;
}

static inline struct tick_halves ticks_now_in_halves(void)
{
    uint64_t now = ticks_now();
    return (struct tick_halves){.low = (uint32_t)now, .high = now >> 32};
}

/* The barriers stop the read from running early, as before a load of another thread's message. */
static inline uint64_t ticks_now_in_order(void)
{
    __asm__ volatile("dsb ld; isb" : : : "memory");
    return ticks_now();
}
