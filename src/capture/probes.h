/* Tries, on this process and its children alone, what recording needs of the machine. */
#pragma once

#include "base/error.h"

#define OLDEST_KERNEL "5.10"

/* Each returns NULL if it works, and else why not and what to do. */
struct error *probe_installation(void);
struct error *probe_kernel(void);
struct error *probe_preloading(void);
struct error *probe_cpu_timers(void);
struct error *probe_perf_events(void);
struct error *probe_kernel_samples(void);
struct error *probe_attaching(void);
struct error *probe_clock(void);
