/* What spans need to know of requests. */
#pragma once

#include <time.h>

#include "runtime/api/recorder_link.h"
#include "runtime/api/request_pool.h"
#include "runtime/core/machine.h"
#include "wire/ticks.h"

/* This thread's current request. The handle is stale if another thread has ended the request. */
extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct current_request {
    request_handle handle;
    uint64_t id;
} current_request;

static inline int64_t request_clock_ns(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Where events have ticks, so have requests, and one reading serves both. */
static inline int64_t request_clock(void)
{
    return writes_briefly ? (int64_t)ticks_now_in_order() : request_clock_ns();
}
