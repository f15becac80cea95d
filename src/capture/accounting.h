/*
 * Compares the samples with the CPU time that the kernel has charged, and records the difference:
 * as [kernel] where the sampler may not look into the kernel, and otherwise as [unsampled].
 */
#pragma once

#include <sys/resource.h>

#include "capture/collector.h"

struct accounting {
    bool kernel_is_sampled;
    struct cpu_times collected; /* by the children that we have waited for */
    struct cpu_times ended;     /* by all processes that have ended, at the last reading */
    struct cpu_ledger ended_ledger;
    int64_t lost; /* periods that are recorded as lost, whichever process they were of */
};

/* Leaves out what a running process has used so far. */
void accounting_start_from_now(struct process *process);
void accounting_add_collected(struct accounting *accounting, const struct rusage *usage);
/* Call this, then drain the samplers, then settle: no sample is then mistaken for a gap. */
void accounting_read(struct accounting *accounting, struct collector *collector);
/* Also forgets the processes that have gone. */
void accounting_settle(struct accounting *accounting, struct collector *collector);
