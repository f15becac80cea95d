/* The timer sampler: each thread has a timer on its own CPU clock, whose signal takes a sample. */
#pragma once

#include "runtime/core/machine.h"

void cpu_timer_start_thread(void);
void cpu_timer_stop_thread(void);
/* Call after creating a thread: the first time, glibc takes the signal for itself. */
void cpu_timer_reclaim_signal(void);
/*
 * For a program's raw rt_sigaction, which might reset the timer's signal to its deadly default. If
 * it is about that signal, the program's wish is noted and dwell's handler stays. Else false.
 */
bool cpu_timer_takes_action(int signal, const struct kernel_action *wanted,
                            struct kernel_action *previous);
