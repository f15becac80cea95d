/* The life of the preloaded library within a process. */
#pragma once

#include <stdbool.h>

/*
 * Connects to the recorder, the first time. Other libraries' constructors may run before ours, so
 * each hook that they can reach calls this. False if this process is not being recorded.
 */
bool preload_start(void);
/* False while it is still too early in the process for that. */
bool preload_has_started(void);
