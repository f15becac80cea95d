/*
 * Completes the stacks that are larger than the kernel's copy, which is under 64 KiB.
 *
 * The outer frames can be read from the running process, but only after the sample, when they may
 * be those of another call. No number of reads that agree settles that: a rare caller can lead to
 * the same inner frames at the same addresses, and be gone between two reads. So a sample gets the
 * callers that were read only if they are proved for its own moment, by the program's code and by
 * hardware breakpoints on every other way to its frames. If not, it stays truncated.
 *
 *   late_stacks   which threads have deep stacks
 *   prover        when to make a thread's proofs, and what they may cost it
 *   proof         which samples one proof holds for
 *   guard_plan    where the breakpoints go, and why that is enough
 *
 * The kernel's copy also ends at a page that the thread has never used. Reading such pages once
 * lets later copies get past them.
 */
#pragma once

#include "capture/collect/prover.h"

struct late_sample {
    const struct process *process;
    pid_t tid;
    int64_t time_ns;
    const struct snapshot *snapshot;
    enum truncation truncation;
    struct placed_frames unwound;
};

/* Zeroed, it is ready. */
struct late_stacks {
    struct map threads;      /* by tid: those whose stacks have lately been deep */
    pid_t untouched_pid;     /* the last process in which a copy ended at an untouched page */
    bool wants_pool_touched; /* that process's waiting threads */
    int64_t next_read_ns;
    struct prover_commons commons;
};

/* If so, the trail of the thread's next sample should keep its extents. */
bool late_stacks_is_watching(const struct late_stacks *late, pid_t tid);
/*
 * Tell it of every sample of the kernel's, in order. If that completes the sample, it gives the id
 * in the batch of the stack of the callers that were missing, and else 0.
 */
uint32_t late_stacks_note(struct late_stacks *late, const struct late_sample *sample,
                          struct batch *batch);
/* When the thread ends, as another may get its id. */
void late_stacks_forget_thread(struct late_stacks *late, pid_t tid);
/* After the samples up to that time. True if it should be called again soon. */
bool late_stacks_read(struct late_stacks *late, const struct process_table *processes,
                      int64_t until_ns);
/* When the batch is handed over. */
void late_stacks_forget_batch(struct late_stacks *late);
void late_stacks_deinit(struct late_stacks *late);
