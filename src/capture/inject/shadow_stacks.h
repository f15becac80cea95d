/*
 * With a hardware shadow stack (Intel's CET, Arm's GCS), a return to an address that no call pushed
 * is a fault. Thunks, return stubs and borrowed threads all make such returns, so dwell refuses the
 * process.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SHADOW_STACK_TUNABLES "SHSTK or aarch64_gcs in GLIBC_TUNABLES"

struct error *shadow_stacks_check_running(pid_t pid);
/* For a process at exec, whose C library has yet to switch them on. */
struct error *shadow_stacks_check_starting(pid_t pid);

/* From the text of /proc/PID/status. */
bool shadow_stacks_are_on(const char *status);
/* From a line of /proc/PID/smaps. */
bool shadow_stack_is_mapping(const char *line);
/* From the text of /proc/cpuinfo, and the value of GLIBC_TUNABLES, which may be NULL. */
bool shadow_stacks_are_asked_for(const char *processors, const char *tunables);
