/* Says why a program has no heap samples, or too few. */
#pragma once

#include "capture/processes/preloading.h"
#include "capture/session/refusals.h"

void heap_explain_obstacle(struct refusals *refusals, const char *program,
                           enum preload_obstacle obstacle);
/* Gives notice if the program's allocations will not all pass through the hooks. */
void heap_check_program(struct refusals *refusals, struct module *program);
/* For a process that has ended, or at the end: gives notice if its last program had no hooks. */
void heap_check_process(struct refusals *refusals, const struct process *process);
void heap_explain_gaps(struct collector *collector, bool is_last);
/* `reason` follows "it". */
void heap_explain_gap(struct collector *collector, const char *path, const char *reason);
