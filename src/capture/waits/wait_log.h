/*
 * Puts waits in the current batch, so that each thread's add up to the time that it did not run.
 *
 * A wait's sample has a length, which says when the thread waited, and a weight, which profiles
 * count. For a long wait they are the same. Of short waits only a few are seen, in proportion to
 * their length. The others have no weight: their time is pooled, and shared out when the batch is
 * closed, among the waits of the same thread and of about the same length that were seen.
 *
 *   waits     |--|  |--|  |--|  |------|  |--|  |------|  |--------------------------|
 *   looks            ^                ^                ^                ^
 *   weight     0    4x     0      2x       0      0        its own length
 *
 * So no length is favoured, even if the looks are. A pool that nothing was seen of goes to
 * [unsampled].
 *
 * A wait that goes on has an open sample, which is lengthened in place, and is opened anew in each
 * batch. Samples get their spans in the round in which they are added, so `label_ns` must be a time
 * in the wait that is after the last round's horizon.
 */
#pragma once

#include "capture/waits/followed.h"
#include "capture/waits/wait_tags.h"

struct wait_log {
    struct collector *collector;
    struct sample_stream *stream;
    int64_t period_ns; /* the mean time between two looks at a thread */
    struct wait_totals totals;
    int64_t ran_ns;          /* by the threads that have ended */
    struct wait_tags *tags;  /* of the current batch, or NULL */
    struct map stacks;       /* a site's hash to its stack in the current batch */
    u32_vector lock_waiters; /* threads whose open wait may be for a lock with a holder */
};

/* Where a wait that is not open was. */
struct wait_period {
    int64_t end_ns;
    int64_t length_ns;
    int64_t weight_ns;
};

/* Makes the thread's sighting its open wait. That began at `begin_ns`, unless it continues one. */
void wait_log_accept(struct wait_log *log, struct followed_thread *thread, int64_t begin_ns);
/* Gives the open wait a sample in this batch, unless it has one. */
void wait_log_open(struct wait_log *log, struct followed_thread *thread, int64_t label_ns);
/* Lengthens that sample, or shortens it as far as it can. */
void wait_log_book(struct wait_log *log, struct followed_thread *thread, int64_t until_ns);
/* Gives that sample more weight, for waits like it that were not seen. */
void wait_log_add_weight(struct wait_log *log, const struct followed_thread *thread,
                         int64_t weight_ns);
/* Has the open wait, which has ended, share in its pool. `gap_ns` is the time between looks. */
void wait_log_claim(struct followed_thread *thread, int64_t gap_ns);
/* The open wait was followed by that long on a run queue. */
void wait_log_add_wakeup(struct wait_log *log, struct followed_thread *thread, int64_t delay_ns);
void wait_log_close(struct followed_thread *thread);
/* Gives the open wait the name that its thread has now. */
void wait_log_rename(struct wait_log *log, struct followed_thread *thread);

/* A wait that nobody saw the site of. One that is not `kept` adds only to a pool. */
void wait_log_add_unseen(struct wait_log *log, struct followed_thread *thread, int64_t begin_ns,
                         int64_t end_ns, bool is_kept);
void wait_log_add_unsampled(struct wait_log *log, struct followed_thread *thread,
                            struct wait_period period);
/* It gets the stack of the thread's last CPU sample, if that was taken between those times. */
void wait_log_add_runqueue(struct wait_log *log, struct followed_thread *thread,
                           struct wait_period period, int64_t running_from_ns,
                           int64_t running_to_ns);

/* A wait that a goroutine has had without a thread. Of the site, only the cause is used. */
void wait_log_add_goroutine(struct wait_log *log, struct thread_identity process,
                            struct wait_period period, const struct wait_site *site, uint32_t stack,
                            uint32_t goroutine_tags);

/* Shares out the thread's pools. Unless `is_final`, a small rest is kept for the next batch. */
void wait_log_settle(struct wait_log *log, struct followed_thread *thread, int64_t now_ns,
                     bool is_final);
/* Tells the accounting of CPU time how long the thread has run. */
void wait_log_report_running(const struct wait_log *log, const struct followed_thread *thread,
                             int64_t ran_ns, bool has_ended);
/* Settles the thread for good, and removes it. */
void wait_log_retire(struct wait_log *log, struct followed *followed,
                     struct followed_thread *thread, int64_t now_ns);
/* After every thread has been settled. It drops the waits of Go's scheduler and workers. */
void wait_log_close_batch(struct wait_log *log, struct socket_names *sockets, const char *sampler);
