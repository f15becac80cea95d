/*
 * Keeps one thread's proofs: makes one when a sample fits none, and ends those that fail.
 *
 * It also bounds what they cost. Hits and new guards are paid from a credit that grows with time,
 * and a guard that was hit before it was of use is left out of plans for a while. The next plan
 * then has another anchor, or there is none and the samples stay truncated.
 */
#pragma once

#include "capture/collect/entrance_cache.h"
#include "capture/collect/proof.h"

/* What all threads' provers share. Zeroed, it is ready. */
struct prover_commons {
    struct entrance_cache entrances;
    size_t guard_count;
    struct buffer scratch;
};

struct setback {
    uint64_t guard;
    int64_t until_ns;
    int64_t delay_ns;
};

/* Ready once it has its first two members. */
struct prover {
    struct prover_commons *commons;
    pid_t tid;
    VECTOR(struct proof) proofs;
    VECTOR(struct setback) setbacks;
    int64_t spent_until_ns; /* there is credit if this is past */
    bool was_in_debt;

    /* The latest sample that needs a read, if `origin` has frames. */
    struct outer_stack origin;
    struct unwind_trail origin_trail;
    int64_t origin_ns;
    size_t read_size;
    int64_t next_read_ns;
    int64_t vain_reads; /* since a sample was last completed */
};

/* Tell it where each of the thread's samples was, in order, and then if it fell short or is whole.
 */
void prover_note_pc(struct prover *prover, uint64_t pc);
/* Gives the id in the batch of the callers that the sample lacks, or 0 if they are not proved. */
uint32_t prover_note_short(struct prover *prover, const struct process *process, int64_t time_ns,
                           struct placed_frames sample, struct batch *batch);
void prover_note_whole(struct prover *prover, const struct process *process, int64_t time_ns,
                       struct placed_frames sample);
/* After the samples up to that time. Keeps the guards going, or removes them. */
void prover_keep_up(struct prover *prover, const struct process *process, int64_t until_ns);
/* Reads the thread's stack if a sample needs that, for a new proof or for one that it has. */
void prover_read(struct prover *prover, const struct process *process);
/* For when the batch is handed over. */
void prover_forget_batch(struct prover *prover);
void prover_deinit(struct prover *prover);
