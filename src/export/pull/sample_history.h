/*
 * What is needed to answer for profiles of a running recording, in bounded memory: the latest
 * pieces as they were stored, and the sums of the allocations and of the blocking in those before
 * them.
 */
#pragma once

#include "export/service_profile.h"
#include "recording/chunk.h"

enum {
    MAX_WAITING_PULLS = 16
};

struct sample_history;

NEVER_NULL struct sample_history *sample_history_create(void);
/* Starts its thread. `start_ns` is the recording's start, on the monotonic clock. */
struct error *sample_history_start(struct sample_history *history, int64_t start_ns);
/* It copies, and never waits for long. */
void sample_history_add(struct sample_history *history, const struct chunk *chunk,
                        struct text stored);
/* Whether a chunk so far has had the profile of that name. */
bool sample_history_has(struct sample_history *history, const char *name);
/*
 * Waits out the next `duration_ns`, or the recording, and gives that time's profile. With a
 * duration of 0 it gives all the allocations or blocking so far, and the memory or goroutines of
 * now.
 */
struct error *sample_history_pull(struct sample_history *history, const char *name,
                                  int64_t duration_ns, struct profile *profile);
/* Those that wait get what there is. */
void sample_history_end(struct sample_history *history);
void sample_history_destroy(struct sample_history *history);
