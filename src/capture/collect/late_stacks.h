/*
 * Completes the stacks that are larger than the kernel's copy, which is at most 62 KiB.
 *
 * The outer frames can be read from the running process, but only after the sample, when they may
 * be those of another call. One read proves nothing: two callers can lead to the same inner frames
 * at the same addresses. So while a thread's samples fall short, its stack is read about as often
 * as it is sampled, and the samples wait until their batch is full:
 *
 *   samples   s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s  s
 *   reads       A  A  A  A  A  A  A  A  A  B  B  B  B  B  B  B  B  B  B  B
 *   callers   ?  A  A  A  A  A  A  A  A  ?  B  B  B  B  B  B  B  B  B  B  ?
 *
 * A whole sample of the thread is as good as a read, which serves one that goes deep now and then.
 * A read counts for a sample only if it has the sample's last frame, at the same address and in
 * the same call. A sample gets the callers that the reads on both sides of it agree on, within a
 * long run of reads that agree. If the callers ever change too soon for that, they may also change
 * between two reads, and the thread's samples at that depth stay truncated.
 */
#pragma once

#include "capture/collect/batch.h"
#include "capture/collect/outer_stack.h"

struct late_sample {
    pid_t pid;
    pid_t tid;
    struct sample_place place;
    int64_t *weights; /* its stream's, by cause of truncation, for when it is completed */
    int64_t time_ns;
    uint64_t sp;
    enum truncation truncation;
    struct frame_extent last;
};

/* Zeroed, it is ready. */
struct late_stacks {
    struct map threads;      /* by tid: those whose stacks have lately been deep */
    pid_t untouched_pid;     /* the last process in which a copy ended at an untouched page */
    bool wants_pool_touched; /* that process's waiting threads */
    size_t held_frames;
    int64_t next_read_ns;
    struct buffer scratch;
};

/* If so, the trail of the thread's next sample should keep its extents. */
bool late_stacks_is_watching(const struct late_stacks *late, pid_t tid);
/* Whether the current batch has samples that wait to be completed. */
bool late_stacks_has_short_samples(const struct late_stacks *late);
/* Tell it of every sample of the kernel's, in order, with the trail of its unwinding. */
void late_stacks_note(struct late_stacks *late, const struct late_sample *sample,
                      const code_frame_vector *frames, const struct unwind_trail *trail);
/* After the samples up to now. True if it should be called again soon. */
bool late_stacks_read(struct late_stacks *late, const struct process_table *processes);
/* Before the batch is handed over. */
void late_stacks_complete(struct late_stacks *late, const struct process_table *processes,
                          struct batch *batch);
void late_stacks_deinit(struct late_stacks *late);
