/*
 * The time that a polled thread was blocked between looks, and the seen waits that share it.
 *
 * If looks were a fair sample, each wait that was seen would stand for the gap between two looks,
 * and those gaps would add up to the blocked time. But a recorder that shares the thread's
 * processor keeps the thread from its next wait, while the present one may end before it is read.
 * So every wait hides for its last tens of microseconds, which is most of a read from a fast disk
 * and nothing of a sleep.
 *
 * So the pool first brings each wait up to one gap. What is left was hidden in that way, and goes
 * to the sites whose waits are that short: those that were often over by the time they were read.
 * A remainder that chance can explain goes to all. A larger one stays in the pool.
 */
#pragma once

#include "recording/chunk.h"

struct polled_claim {
    uint32_t sample;
    uint64_t site;  /* the hash of its stack */
    int64_t gap_ns; /* before the look that saw it */
    int64_t due_ns; /* what its weight lacks of that gap */
    bool was_ending;
};

/* Zeroed, it is empty. */
struct polled_pool {
    int64_t unseen_ns;
    VECTOR(struct polled_claim) claims;
};

/* Adds to the weights of the claims' samples, and drops the claims. */
void polled_pool_share(struct polled_pool *pool, struct chunk_sample *samples);
