/*
 * Tells which goroutine a thread's sample is of, and what labels that had.
 *
 * A blocked thread is easy: the runtime says which goroutine it has. A CPU sample is read some
 * milliseconds after it was taken, when its g may have other labels, or be another goroutine's. So
 * the g is read again, and compared with its last reading before the sample:
 *
 * - The same id at both means that it was that goroutine, as ids are never used again.
 * - Inside pprof.Do, the sample's own copy of the stack has the context that holds the labels. That
 *   context may be garbage by now, so it is used only if no collection can have freed it.
 * - Otherwise the labels are those that both readings have.
 *
 * Where none of that settles it, the sample says that its labels are unknown.
 */
#pragma once

#include "capture/go/follower.h"

/* See struct goroutine_witness for these three. */
void go_tag_running(struct goroutine_follower *follower, const struct taken_sample *sample,
                    const code_frame_vector *frames, const struct unwind_trail *trail,
                    struct goroutine_tags *tags);
void go_tag_blocked(struct goroutine_follower *follower, pid_t tid, code_frame_vector *frames,
                    enum truncation *truncation, struct goroutine_tags *tags);
/* `follower` is NULL for a process that ended before it was looked at. */
bool go_wait_is_runtimes(struct goroutine_follower *follower, pid_t tid,
                         const code_frame_vector *frames);
