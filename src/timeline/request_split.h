/*
 * Divides a request's duration among CPU time and waits, so that the parts add up.
 *
 * Each moment goes to what the request's threads were doing. If there are several, one that runs
 * counts before any that waits, and a wait for another thread counts last, as that thread says
 * more. Equals share the moment.
 */
#pragma once

#include "timeline/requests.h"
#include "timeline/wait_rows.h"

/* The object of the time in which no thread had the request, as when it stood in a queue. */
#define ON_NO_THREAD "[no thread]"

struct request_split {
    int64_t cpu_ns;
    struct wait_rows waits;
    bool is_sampled; /* short waits and CPU time are estimates, and the rest is [unsampled] */
};

/* The activity has waits. `whole` is the request's time. */
void request_split_init(struct request_split *split, struct activity *activity,
                        const tenure_vector *tenures, struct interval whole);
void request_split_deinit(struct request_split *split);
