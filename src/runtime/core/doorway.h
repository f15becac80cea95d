/* The program's side of wire/doorway.h. `session` is the value of DWELL_SESSION. */
#pragma once

#include "runtime/core/machine.h"

/* False if this process may have a seccomp filter that the recorder lacks, which could kill it. */
bool doorway_is_safe(const char *session);
/*
 * Asks the recorder for this process's id in the recorder's PID namespace, and for the session's
 * descriptor unless `descriptor` is NULL. Returns 0 if there is no answer within 250 ms.
 */
uint32_t doorway_ask(const char *session, long *descriptor);
/*
 * The same id from /proc/self, if /proc is the recorder's mount, which is on `device`. Or else 0.
 */
uint32_t doorway_pid_from_proc(uint64_t device);
