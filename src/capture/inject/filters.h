/* Reads a process's seccomp filters, to see whether dwell's system calls are safe in it. */
#pragma once

#include "capture/inject/tracee.h"

/* Whether it has a filter that dwell has not. Those that the two share allow what dwell does. */
bool has_own_filter(pid_t pid);
/* The kernel shows filters only to root, and only if that runs under none. */
bool can_read_filters(void);
/* For a paused process. After a failure, none of its threads is borrowed in this pause. */
struct error *filters_check(struct tracee *tracee);
