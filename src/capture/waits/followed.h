/* The threads whose waits are recorded, and their processes. */
#pragma once

#include "capture/waits/polled_pool.h"
#include "capture/waits/wait_site.h"

enum {
    /* Waits are classed by length: under 32 µs, and then by doubling, up to 131 ms. */
    SHORTEST_CLASS_SHIFT = 15,
    LENGTH_CLASSES = 13,
};

struct followed_process {
    struct readable_process readable;
    char name[TASK_NAME_SIZE];
    size_t thread_count;
    /* For poller.c: its CPU time at the last look, and since when that has been the same. */
    int64_t cpu_ns;
    int64_t looked_ns;
    int64_t still_since_ns;
    int64_t all_alive_ns; /* when none of a crowd of threads had ended yet */
};

enum thread_state {
    THREAD_POLLED, /* no switch records say what it does */
    THREAD_RUNNING,
    THREAD_BLOCKED,
    THREAD_PREEMPTED,
};

/* A wait whose site is known, while it lasts. See wait_log.h. */
struct open_wait {
    struct wait_site *site; /* NULL: there is none */
    struct schedstat counts;
    int64_t begin_ns;
    int64_t known_ns;  /* it is sure to have lasted until then */
    int64_t booked_ns; /* the recording has it until then */
    uint64_t batch;    /* one more than the number of the batch that has its sample, or 0 */
    uint32_t sample;
    int64_t holder_read_ns;
    struct polled_claim claim; /* that it will make, if it is polled to its end */
};

/* One that switch records have told the end of, in this round. */
struct ended_wait {
    int64_t begin_ns;
    int64_t end_ns;
    bool was_preempted;
};

struct followed_thread {
    struct readable_thread readable;
    struct followed_process *process;
    size_t place; /* in `in_order` */
    char name[TASK_NAME_SIZE];
    int64_t born_ns; /* or first met */
    int64_t ran_ns;  /* since then */
    enum thread_state state;
    unsigned long_looks; /* that it has had from the budget for new threads */
    struct open_wait wait;
    struct sighting sighting; /* that has yet to be shown to belong to a wait */
    /* The scheduler's counts, as far as the time that they stand for has been dealt with. */
    struct schedstat settled;
    int64_t delay_owed_ns; /* on run queues, and not yet in the recording */

    /* For switch_follower.c. */
    int64_t since_ns; /* in its state */
    int64_t ran_at_settling_ns;
    int64_t cpu_owed_ns; /* that the kernel has charged it between an OUT and an IN */
    int64_t woke_ns;
    VECTOR(struct ended_wait) ended;
    bool is_queued;
    bool is_presumed_running; /* /proc said so, as it does of one on a run queue */

    /* For poller.c. */
    int64_t settled_ns;
    int64_t blocked_owed_ns; /* since it was last seen waiting */
    int64_t postponed_ns;    /* the gaps of the last looks, if they could not read its wait */
    struct polled_pool pool;
    int64_t named_ns;
    const struct module *named_in; /* the executable then, only to be compared */
    bool has_run_since_named;
    int64_t alive_ns; /* when it was last in a listing of a crowd */
    bool is_dormant;
    bool is_listed;

    /* For wait_log.c: of this batch's short waits, those that were seen and those that were not. */
    VECTOR(struct wait_claim {
        uint32_t sample;
        uint32_t length_class;
        int64_t strength;
    }) claims;
    int64_t unseen_ns[LENGTH_CLASSES];
    int64_t unseen_delay_ns;
};

/* Zeroed, it is empty. */
struct followed {
    struct map threads;   /* by tid */
    struct map processes; /* by pid */
    /* Roughly by age, and so by address: a walk over thousands is much quicker in this order. */
    VECTOR(struct followed_thread *) in_order;
};

static inline pid_t thread_id(const struct followed_thread *thread)
{
    return thread->readable.probe.tid;
}

static inline struct followed_thread *followed_find(const struct followed *followed, pid_t tid)
{
    return map_pointer(&followed->threads, (uint32_t)tid);
}

/* It is not there yet. The name may be NULL, to be read from /proc. */
NEVER_NULL struct followed_thread *followed_add(struct followed *followed, pid_t pid, pid_t tid,
                                                const char *name, int64_t born_ns);
/* False if it had that name already. */
bool followed_rename(struct followed_thread *thread, const char *name);
void followed_remove(struct followed *followed, struct followed_thread *thread);
/* A copy, for loops that add or remove threads. */
void followed_list(const struct followed *followed, u32_vector *tids);
void followed_deinit(struct followed *followed);
