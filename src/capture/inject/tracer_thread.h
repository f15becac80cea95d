/*
 * PTRACE_DETACH works only on a stopped thread. One that was told to stop, but is still in an
 * uninterruptible sleep, would stop when it wakes and never be resumed. The kernel does detach it
 * when its tracer exits, so we trace from a short-lived thread.
 */
#pragma once

/* Returns when `work` has. Until then it calls `meanwhile` every few milliseconds, unless that is
 * NULL. */
void run_as_tracer(void (*work)(void *argument), void *argument, void (*meanwhile)(void *context),
                   void *context);
