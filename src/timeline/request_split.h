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

struct request_split {
    bool is_known;
    int64_t cpu_ns;
    struct wait_rows waits;
    bool is_sampled; /* short waits and CPU time are estimates, and the rest is [unsampled] */
};

/* It is not known if the recording has no waits, or has them on another clock. The tenures are the
 * request's, or a copy of them. */
void request_split_init(struct request_split *split, const struct activity *activity,
                        const struct recorded_request *request, const tenure_vector *tenures);
void request_split_deinit(struct request_split *split);
