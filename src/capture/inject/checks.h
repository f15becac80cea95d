/* The reasons to leave a process alone. Each error says what the user can do. */
#pragma once

#include "capture/inject/areas.h"

/* Fails if it has a filter that might kill it for a system call that dwell makes in it. */
struct error *check_seccomp(pid_t pid);
/* The same, unless a pause will be able to read the filter; and for a hardware shadow stack. */
struct error *check_may_pause(pid_t pid);
/* Fails if one of the areas is connected to another dwell that is still recording. */
struct error *check_no_other_dwell(const struct tracee *tracee, const area_vector *areas);

/* The address of the session that an area's library is connected to, or 0. */
uint64_t area_session(const struct tracee *tracee, const struct area_header *area);
/* Who records the session at that address, which may be 0. 0 if nobody does any more. */
pid_t session_recorder(const struct tracee *tracee, uint64_t session);
