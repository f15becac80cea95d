/*
 * Each thread's state for the heap sampler, which has no TLS here. It is not in the thread's lane,
 * as lanes are unmapped at a detach, when a thread may be inside malloc, with a wrapper of ours
 * waiting for it to return. The table is mapped when it is first needed, and then stays.
 */
#pragma once

/* These are called while all threads are stopped, and none is running this library's code. */
void heap_threads_start(void);
void heap_threads_stop(void);
