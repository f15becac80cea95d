/* Keeps dwell from being suspended while it holds another process paused. */
#pragma once

/* Does nothing if it has begun already. */
void stop_guard_begin(void);
/* Suspends dwell now, if that was asked for meanwhile. */
void stop_guard_end(void);
/* The same for the stop of one thread, which is too short to start a watcher for SIGSTOP. */
void stop_guard_begin_brief(void);
void stop_guard_end_brief(void);
