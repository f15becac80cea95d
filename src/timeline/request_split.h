/* Divides a request's duration among CPU time and waits, so that the parts add up. */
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
