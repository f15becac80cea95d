/* Keeps dwell from being suspended while it holds another process paused. */
#pragma once

/* Does nothing if it has begun already. */
void stop_guard_begin(void);
/* Suspends dwell now, if that was asked for meanwhile. */
void stop_guard_end(void);
