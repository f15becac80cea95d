/* The program's side of wire/doorway.h. `session` is the value of DWELL_SESSION. */
#pragma once

#include "runtime/core/machine.h"

/* False if this process may have a seccomp filter that the recorder lacks, which could kill it. */
bool doorway_is_safe(const char *session);
/*
 * Returns this process's id as the recorder sees it, or 0. Unless `descriptor` is NULL, it gets the
 * session's. A recorder that does not answer is given a quarter of a second.
 */
uint32_t doorway_ask(const char *session, long *descriptor);
/* The same id, if /proc is still the recorder's, which is on that device. Otherwise 0. */
uint32_t doorway_pid_from_proc(uint64_t device);
