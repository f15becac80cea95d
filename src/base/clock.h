#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
/* Between two of the kernel's ticks, at the lowest rate that it can be built with. */
#define LONGEST_TICK_NS (10 * MILLISECOND)

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec ns_timespec(int64_t ns)
{
    return (struct timespec){ns / SECOND, ns % SECOND};
}

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}
