/*
 * Tells the waits of threads that have nothing to do from those that hold work up.
 *
 * The kind alone cannot: PostgreSQL waits for its client and for a row lock in the same epoll_wait.
 * But a thread waits for work near the root of its stack, and for anything else inside that work.
 * So a wait is idle if all of these hold:
 *
 * - It is of a kind that may be for work (wait_may_be_for_work), and is in no span or request.
 * - No function of the user's in its stack is named for a lock.
 * - Its thread has no such wait nearer the root. Nor has any thread of that name in the process,
 *   unless three of them agree on this depth. So one worker that hangs is not taken for idle.
 *
 * For a goroutine, those with the same creator take the place of the threads of one name.
 */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"
#include "recording/waits.h"

struct idle_sum {
    int64_t value;
    size_t threads;
    bool has_goroutines; /* they count as one of the threads, as a crowd shares its samples */
};

/* Gives the idle ones the tag `idle`. `type` is the index of the sample type `wait`. */
void profile_tag_idle_waits(struct profile *profile, size_t type);
/* Whether it is dwell's `wait` or `wall`. */
bool profile_type_counts_waits(const struct profile *profile, size_t type);
/* For a report of that type: drops the idle waits, unless nothing worth showing would be left. */
struct idle_sum profile_leave_out_idle(struct profile *profile, size_t type);
/* Whose they are, as "3 idle thread(s)". */
void idle_sum_describe(struct idle_sum sum, struct buffer *out);
/* Every program spends some time on run queues, so that counts for less. */
int64_t notable_part(enum wait_kind kind, int64_t ns);
/* Whether the notable parts of the other waits come to enough to be shown alone. */
bool idle_would_bury(int64_t rest_ns, int64_t duration_ns);
/* Drops the waits from a report of CPU time or memory, and those from a report of waits. */
void profile_part_waits_from_rest(struct profile *profile, size_t type);
