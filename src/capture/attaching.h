/* Makes running processes part of a recording: those named at its start, and a cgroup's joiners. */
#pragma once

#include "capture/recorder.h"

/* Finds the targets, and chooses a sampler that can reach them. */
struct error *attach_to_targets(struct recorder *recorder);
/* Once they have their hooks, as the pauses for those are no waits of theirs. */
void attach_switch_events(struct recorder *recorder);
/* Unless they have so many threads that the descriptors are better kept. */
void attach_task_watch(struct recorder *recorder);

extern const struct source_type cgroup_joiners;
