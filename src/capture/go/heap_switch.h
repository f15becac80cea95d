/*
 * Switches Go's heap sampling on and off from outside.
 *
 * The linker leaves it off in a program that has no code to read the profile. So only dwell can
 * see the difference, and only such a program is ever changed. One that can read its profile keeps
 * the rate that it has chosen.
 */
#pragma once

#include "capture/go/go_process.h"

/* A descriptor for its memory, or -1. It reaches nothing once the process runs another program. */
int go_heap_open_memory(const struct go_process *process);
bool go_heap_set_rate(const struct go_process *process, int memory, uint64_t rate);
/* For a program that has yet to run its first instruction. Then no allocation is missed. */
void go_heap_switch_on_at_exec(pid_t pid, const struct go_runtime_layout *layout, uint64_t bias,
                               uint64_t rate);
