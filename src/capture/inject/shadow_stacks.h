/*
 * With a hardware shadow stack (Intel's CET, Arm's GCS), a return to an address that no call pushed
 * is a fault. Thunks, return stubs and borrowed threads all make such returns, so dwell refuses the
 * process.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "wire/calls.h"

enum {
    LONGEST_PROC_TEXT = 16 << 20
};

struct error *shadow_stacks_check_running(pid_t pid);
/* For a process at exec, whose C library has yet to switch them on. */
struct error *shadow_stacks_check_starting(pid_t pid);
/* Whether `word` is in the list that follows `key`, and lasts until one of `ends`. */
bool shadow_stacks_list_has(const char *text, const char *key, const char *ends, const char *word);

/* Each processor has its own version of the rest. */
bool shadow_stacks_are_used_by(pid_t pid);
/* From the part of /proc/PID in which the processor's kernel tells of them. */
bool shadow_stacks_are_on(const char *text);
/*
 * From the text of /proc/cpuinfo, and the value of GLIBC_TUNABLES, which may be NULL. glibc leaves
 * them off unless a tunable names them.
 */
bool shadow_stacks_are_asked_for(const char *processors, const char *tunables);
