/*
 * Compares the samples with the CPU time that the kernel has charged, and records the difference:
 * as [kernel] where the sampler may not look into the kernel, and otherwise as [unsampled].
 *
 * For processes that have ended the kernel keeps only a sum, and it does not say whose samples were
 * lost. Such time goes to a named group, such as "children of sh", and not to any one process.
 */
#pragma once

#include <sys/resource.h>

#include "capture/collect/collector.h"

/* The sampler of a stream that has only the totals. */
#define NO_SAMPLER "none"

struct accounting {
    int64_t read_ns;
    bool kernel_is_sampled;
    struct cpu_times collected;  /* by those that we have waited for, less the root itself */
    struct cpu_times correction; /* to the sums that parents have: see note_gone */
    struct cpu_times ended;      /* by all ended processes but the root, at the last reading */
    struct cpu_ledger ended_ledger;
    int64_t lost;            /* periods that are recorded as lost, whichever process they were of */
    int64_t allowance_spent; /* of the totals' lost_at_most: used, or too old to explain a gap */
    int64_t allowance_before; /* that total at the last settling */
};

/* Opens the collector's stream of CPU samples. */
void accounting_open_stream(struct collector *collector, const char *sampler, int64_t period_ns);
void accounting_add_sample(struct collector *collector, const struct taken_sample *sample);
/*
 * A timer's sample stands for all of its thread's CPU time since the last one. If it was long in
 * coming, some of that has been recorded as a gap meanwhile. Returns the periods that have not.
 */
int64_t accounting_claim_since_last_sample(const struct collector *collector,
                                           struct process *process, pid_t tid, int64_t periods);
/* Leaves out what a running process has used so far. Call it for a parent before its children. */
void accounting_start_from_now(const struct collector *collector, struct process *process);
/* Once the first processes are attached to: finds those that have other children too. */
void accounting_note_strangers(struct collector *collector);
/* Waits for a child that has ended, and notes what it used. False if it cannot be collected. */
bool accounting_collect(struct accounting *accounting, struct collector *collector, pid_t pid,
                        int *wait_status);
/* Records samples that a sampler dropped, and that may have been of any process. */
void accounting_add_lost(struct collector *collector, int64_t periods);
/* For a sampler that has dropped up to that many. The next gaps, up to that size, are [lost]. */
void accounting_allow_lost(struct collector *collector, int64_t periods);
/* Call this, then drain the samplers, then settle: no sample is then mistaken for a gap. */
void accounting_read(struct accounting *accounting, struct collector *collector);
/* Also forgets the processes that have gone. */
void accounting_settle(struct accounting *accounting, struct collector *collector);
/* After the last settling. Gaps too small to count in one process add up over hundreds. */
void accounting_settle_crowd(struct collector *collector);
