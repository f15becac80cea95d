/* How the kernel schedules dwell's threads. */
#pragma once

#include <pthread.h>

/*
 * A thread that wakes may have to wait until the running one sleeps. From Linux 6.12, one with a
 * shorter time slice goes first. That needs no privilege, and gives it no more time.
 */
void ask_for_prompt_wakeups(void);

/* As pthread_create, for a thread that must take none of the signals that the recorder reads. */
int start_thread_without_signals(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *), void *argument);
/* One whose timed waits go by CLOCK_MONOTONIC. */
void monotonic_condition_init(pthread_cond_t *condition);
