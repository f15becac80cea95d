/* Finds the running processes that the user means by -p and --cgroup. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

struct targets {
    u32_vector pids;
    bool takes_children; /* those that the pids have now; later ones are always followed */
    char *cgroup;        /* its folder, or NULL */
};

static inline bool targets_are_given(const struct targets *targets)
{
    return targets->pids.count || targets->cgroup;
}

bool targets_name(const struct targets *targets, pid_t pid);
/* `path` is a folder, or a path as /proc/PID/cgroup and systemd give it. */
struct error *targets_set_cgroup(struct targets *targets, const char *path);
/* Fails unless each pid is that of a running process. A thread's id becomes its process's. */
struct error *targets_check(struct targets *targets);
/* Appends the processes, each after its parent. dwell and its own children are left out. */
void targets_list(const struct targets *targets, u32_vector *pids);
/* Appends those in the cgroup and below it, in no order. False if there is no such cgroup now. */
bool targets_list_cgroup(const struct targets *targets, u32_vector *pids);
/* Sorts the processes so that parents come first, and drops those that cannot be recorded. */
void targets_arrange(u32_vector *pids);
void targets_deinit(struct targets *targets);
