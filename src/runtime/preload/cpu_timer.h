/* The timer sampler: each thread has a timer on its own CPU clock, whose signal takes a sample. */
#pragma once

#include "runtime/core/machine.h"

void cpu_timer_start_thread(void);
void cpu_timer_stop_thread(void);
/* Call after creating a thread: the first time, glibc takes the signal for itself. */
void cpu_timer_reclaim_signal(void);
