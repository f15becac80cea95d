/*
 * The stack that the timer's signal is handled on.
 *
 * The kernel's signal frame alone is about 3 KiB, which a thread near the end of a small stack
 * does not have. So each sampled thread gets an alternate signal stack of dwell's. The program must
 * not notice: `sigaltstack` reports only what the program itself has set, and a stack of its own
 * replaces dwell's for as long as it is set.
 */
#pragma once

#include <stdbool.h>

/* False if there is no memory for it. */
bool signal_stack_start_thread(void);
void signal_stack_stop_thread(void);
