/* How the kernel schedules dwell's threads. */
#pragma once

/*
 * A thread that wakes may have to wait until the running one sleeps. From Linux 6.12, one with a
 * shorter time slice goes first. That needs no privilege, and gives it no more time.
 */
void ask_for_prompt_wakeups(void);
