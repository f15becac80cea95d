#include "capture/waits/poller.h"

enum {
    /* In a longer gap than this many periods, a thread's end of a long wait can hide. */
    WIDE_GAP = 4,
    /* Blocked time of this many gaps would have been seen, if it could be. */
    MOST_GAPS_OWED = 8,
    STILL_THREADS_TIMED = 256, /* at once, as reading the clock would be most of their cost */
    MOST_PASSED_OVER = 64,     /* in one look */
};

#define SWEEP_INTERVAL_NS (10 * MILLISECOND)
/* A running thread's CPU time lags by up to a tick of the kernel's. */
#define LONGEST_LAG_NS (20 * MILLISECOND)
#define NAME_LIFE_NS (100 * MILLISECOND)
/* Most threads get their names as they start, some from another thread. */
#define YOUTH_NS SECOND

static bool has_waited_long(const struct followed_thread *thread)
{
    return thread->wait.site && thread->wait.known_ns - thread->wait.begin_ns > LONG_WAIT_NS;
}

static void list_as(struct poller *poller, struct followed_thread *thread, bool is_dormant)
{
    if (!thread->is_listed || thread->is_dormant != is_dormant)
        vector_push(is_dormant ? &poller->dormant : &poller->lively, (uint32_t)thread_id(thread));
    thread->is_listed = true;
    thread->is_dormant = is_dormant;
}

void poller_add(struct poller *poller, struct followed_thread *thread)
{
    thread->is_listed = false;
    list_as(poller, thread, has_waited_long(thread));
}

static const struct module *executable_of(const struct watch *watch,
                                          const struct followed_thread *thread)
{
    return readable_process_executable(&thread->process->readable, watch->log.collector);
}

static void read_name(struct watch *watch, struct followed_thread *thread, int64_t now_ns)
{
    AUTO_FREE char *name = proc_thread_name(thread->process->readable.pid, thread_id(thread));
    thread->named_ns = now_ns;
    thread->named_in = executable_of(watch, thread);
    thread->has_run_since_named = false;
    if (name && followed_rename(thread, name))
        wait_log_rename(&watch->log, thread);
}

/* For a thread that keeps running, whose name is not worth reading at every look. */
static bool is_name_due(const struct watch *watch, const struct followed_thread *thread,
                        int64_t now_ns)
{
    return thread->named_in != executable_of(watch, thread) ||
           now_ns - thread->named_ns > LESSER(NAME_LIFE_NS, thread->named_ns - thread->born_ns);
}

static void take_counts(struct followed_thread *thread, struct schedstat counts, int64_t now_ns)
{
    int64_t ran_ns = counts.ran_ns - thread->settled.ran_ns;
    int64_t delay_ns = counts.delay_ns - thread->settled.delay_ns;
    thread->ran_ns += ran_ns;
    thread->delay_owed_ns += delay_ns;
    thread->blocked_owed_ns += now_ns - thread->settled_ns - ran_ns - delay_ns;
    thread->settled = counts;
    thread->settled_ns = now_ns;
}

/* Gives the wait that has ended its part of what is owed, or takes back what it had too much. */
static void end_wait(struct watch *watch, struct followed_thread *thread, int64_t part_ns)
{
    struct open_wait *wait = &thread->wait;
    wait_log_open(&watch->log, thread, wait->known_ns);
    wait_log_book(&watch->log, thread, wait->known_ns + part_ns);
    thread->blocked_owed_ns -= wait->booked_ns - wait->known_ns;
    wait->claim.sample = wait->sample;
    wait->claim.site = wait->site->stack_hash;
    wait->claim.due_ns = GREATER(wait->claim.due_ns - GREATER(part_ns, 0), 0);
    vector_append(&thread->pool.claims, &wait->claim, 1);
    /* Woken, it stood on a run queue while it seemed to be waiting still. */
    if (part_ns < 0 && thread->delay_owed_ns >= -part_ns) {
        wait_log_add_wakeup(&watch->log, thread, wait->known_ns - wait->booked_ns);
        thread->delay_owed_ns -= wait->known_ns - wait->booked_ns;
    }
    wait_log_close(thread);
}

static void book_delay(struct watch *watch, struct followed_thread *thread, int64_t gap_ns,
                       bool only_ran)
{
    if (thread->delay_owed_ns < watch->log.period_ns)
        return;
    int64_t now_ns = LESSER(thread->settled_ns, watch->horizon_ns);
    wait_log_add_runqueue(&watch->log, thread,
                          (struct wait_period){.end_ns = now_ns,
                                               .length_ns = LESSER(thread->delay_owed_ns, gap_ns),
                                               .weight_ns = thread->delay_owed_ns},
                          only_ran ? thread->woke_ns : INT64_MAX, INT64_MAX);
    thread->delay_owed_ns = 0;
}

static void give_up_on_owed(struct watch *watch, struct followed_thread *thread)
{
    if (thread->blocked_owed_ns > 0)
        wait_log_add_unsampled(&watch->log, thread,
                               (struct wait_period){.end_ns = watch->horizon_ns,
                                                    .weight_ns = thread->blocked_owed_ns});
    thread->blocked_owed_ns = 0;
}

static void pool_owed(struct followed_thread *thread)
{
    thread->pool.unseen_ns += GREATER(thread->blocked_owed_ns, 0);
    thread->blocked_owed_ns = LESSER(thread->blocked_owed_ns, 0);
}

/* It takes its gap at once, as it may outlast the batch. */
static void book_sighting(struct watch *watch, struct followed_thread *thread, int64_t label_ns)
{
    struct polled_claim *claim = &thread->wait.claim;
    int64_t weight_ns = LESSER(GREATER(thread->blocked_owed_ns, 0), claim->due_ns);
    wait_log_open(&watch->log, thread, label_ns);
    wait_log_add_weight(&watch->log, thread, weight_ns);
    claim->due_ns -= weight_ns;
    thread->blocked_owed_ns -= weight_ns;
    pool_owed(thread);
}

static bool has_woken(struct followed_thread *thread)
{
    struct blocked_place place;
    struct schedstat counts;
    return thread_probe_place(&thread->readable.probe, &place) == PROBE_RUNNING ||
           (thread_probe_schedstat(&thread->readable.probe, &counts) &&
            counts.runs != thread->settled.runs);
}

static bool is_same_site(const struct wait_site *left, const struct wait_site *right)
{
    return right && left->stack_hash == right->stack_hash;
}

/* The thread has run since it was last polled, and may now have a sighting. */
static void note_progress(struct watch *watch, struct followed_thread *thread,
                          struct schedstat counts, int64_t now_ns, bool is_postponed)
{
    struct open_wait *wait = &thread->wait;
    const struct wait_site *next = thread->sighting.site;
    int64_t gap_ns = now_ns - thread->settled_ns;
    int64_t unread_ns = thread->postponed_ns + gap_ns;
    thread->postponed_ns = is_postponed ? unread_ns : 0;
    uint64_t runs = counts.runs - thread->settled.runs;
    bool is_first_look = thread->settled_ns == thread->born_ns;
    take_counts(thread, counts, now_ns);
    int64_t owed_ns = thread->blocked_owed_ns;
    if (wait->site) {
        bool is_hidden = gap_ns > WIDE_GAP * watch->log.period_ns &&
                         wait->known_ns - wait->begin_ns >= gap_ns &&
                         !is_same_site(wait->site, next) && (next || runs > 1);
        /* After one run, the time is this wait's and the next one's, and no other's. */
        int64_t part_ns = runs > 1 || is_hidden ? 0 : next ? owed_ns / 2 : owed_ns;
        end_wait(watch, thread, owed_ns < 0 ? owed_ns : part_ns);
        if (is_hidden)
            give_up_on_owed(watch, thread);
        thread->woke_ns = now_ns - gap_ns;
    }
    thread->blocked_owed_ns = GREATER(thread->blocked_owed_ns, -LONGEST_LAG_NS);
    if (!next && thread->blocked_owed_ns > MOST_GAPS_OWED * gap_ns + LONGEST_LAG_NS)
        pool_owed(thread);
    book_delay(watch, thread, gap_ns, !next);
    if (!next)
        return;
    /* If it has run, nothing says that this wait is older than a look. But all of a thread's life
     * so far must not fall in one moment. */
    int64_t length_ns =
        LESSER(GREATER(thread->blocked_owed_ns, 0),
               runs && !is_first_look ? LESSER(watch->log.period_ns, unread_ns) : gap_ns);
    thread->blocked_owed_ns -= length_ns;
    wait_log_accept(&watch->log, thread, now_ns - length_ns);
    /* With fewer runs, no wait can have hidden, and asking is not worth its time. */
    wait->claim = (struct polled_claim){.gap_ns = gap_ns,
                                        .due_ns = unread_ns - length_ns,
                                        .was_ending = runs > 1 && has_woken(thread)};
}

static void retire(struct watch *watch, struct followed_thread *thread)
{
    if (thread->wait.site)
        end_wait(watch, thread, 0);
    pool_owed(thread);
    /* In a crowd, it may have ended long after it was last polled. */
    int64_t alive_ns = GREATER(thread->alive_ns, thread->process->all_alive_ns);
    thread->blocked_owed_ns += GREATER(alive_ns - thread->settled_ns, 0);
    give_up_on_owed(watch, thread);
    thread->unseen_delay_ns += GREATER(thread->delay_owed_ns, 0);
    wait_log_retire(&watch->log, &watch->followed, thread, watch->horizon_ns);
}

static void confirm_wait(struct poller *poller, struct followed_thread *thread, int64_t now_ns)
{
    if (thread->sighting.site && thread->sighting.end_ns <= now_ns) {
        wait_log_accept(&poller->watch->log, thread, now_ns);
        wait_log_open(&poller->watch->log, thread, poller->watch->horizon_ns);
    }
    thread->wait.claim.due_ns = 0; /* a wait that two looks see stands for no others */
    thread->wait.known_ns = thread->settled_ns = GREATER(now_ns, thread->wait.known_ns);
    /* This wait may be its last, and then there is no later chance. */
    if (thread->has_run_since_named)
        read_name(poller->watch, thread, now_ns);
}

static enum probe_result poll_thread(struct poller *poller, struct followed_thread *thread)
{
    struct watch *watch = poller->watch;
    struct schedstat counts;
    int64_t now_ns = monotonic_ns();
    if (!thread_probe_schedstat(&thread->readable.probe, &counts))
        return PROBE_GONE;
    if (thread->wait.site && counts.runs == thread->wait.counts.runs) {
        confirm_wait(poller, thread, now_ns);
        return PROBE_BLOCKED;
    }
    enum probe_result result = watch_read(watch, thread);
    if (result == PROBE_GONE)
        return result;
    if (thread->sighting.site && thread->sighting.counts.runs != counts.runs) {
        /* It was too short to read. If it were passed over, longer waits would get its time. */
        struct wait_site *torn = thread->sighting.site;
        thread->sighting.site = wait_site_without_stack(torn);
        thread->sighting.counts = counts;
        wait_site_destroy(torn);
    }
    if (thread->sighting.site) {
        counts = thread->sighting.counts;
        now_ns = thread->sighting.end_ns;
        vector_push(&poller->sighted, (uint32_t)thread_id(thread));
    } else if (counts.runs == thread->settled.runs && counts.ran_ns == thread->settled.ran_ns &&
               !poller->heir) {
        return result; /* it may be on a run queue, where its time is not counted yet */
    }
    note_progress(watch, thread, counts, now_ns, result == PROBE_POSTPONED);
    thread->has_run_since_named = true;
    /* Switch records will tell only of names that are given later. */
    if (poller->heir || is_name_due(watch, thread, now_ns))
        read_name(watch, thread, now_ns);
    return result;
}

static void hand_over(struct poller *poller, struct followed_thread *thread, int64_t polled_ns)
{
    if (!poller->heir || thread->process->readable.is_unknown_to_perf)
        return;
    /* A new wait is booked first, in the next round. */
    if (thread->wait.site && !thread->wait.batch)
        return;
    switch_follower_adopt(poller->heir, thread, polled_ns, thread->wait.site);
}

/* True if it is still polled. */
static bool visit(struct poller *poller, struct followed_thread *thread)
{
    enum probe_result result = poll_thread(poller, thread);
    if (result == PROBE_GONE) {
        retire(poller->watch, thread);
        return false;
    }
    /* With no site it would pass for running, and no record would correct that until it woke. */
    if (result != PROBE_POSTPONED)
        hand_over(poller, thread, thread->settled_ns);
    return thread->state == THREAD_POLLED;
}

static struct followed_thread *find_listed(const struct poller *poller, uint32_t tid,
                                           bool is_dormant)
{
    struct followed_thread *thread = followed_find(&poller->watch->followed, (pid_t)tid);
    return thread && thread->state == THREAD_POLLED && thread->is_dormant == is_dormant ? thread
                                                                                        : NULL;
}

/* Takes the thread at the place off its list unless it belongs there, and says where to go on. */
static size_t advance(struct poller *poller, u32_vector *list, size_t place,
                      struct followed_thread *thread)
{
    if (thread && has_waited_long(thread) == (list == &poller->dormant))
        return place + 1;
    if (thread)
        list_as(poller, thread, list != &poller->dormant);
    list->items[place] = list->items[--list->count];
    return place;
}

/* A new thread's first looks are not repeated, so a crowd of them need not queue with short waits.
 */
static struct time_budget *budget_for(const struct poller *poller,
                                      const struct followed_thread *thread, int64_t now_ns)
{
    bool is_long = thread->wait.site ? now_ns - thread->wait.begin_ns > LONG_WAIT_NS
                                     : thread->settled_ns == thread->born_ns ||
                                           now_ns - thread->settled_ns > LONG_WAIT_NS;
    return is_long || poller->heir ? watch_budget_for_long(poller->watch, thread)
                                   : &poller->watch->for_short_waits;
}

static void look_at_lively(struct poller *poller)
{
    struct watch *watch = poller->watch;
    int64_t now_ns = monotonic_ns();
    size_t passed_over = 0;
    for (size_t left = poller->lively.count;
         left && now_ns < watch->look_until_ns && passed_over < MOST_PASSED_OVER; left--) {
        poller->next_lively %= poller->lively.count;
        struct followed_thread *thread =
            find_listed(poller, poller->lively.items[poller->next_lively], false);
        struct time_budget *budget =
            thread ? budget_for(poller, thread, now_ns) : &watch->for_long_waits;
        if (thread && budget->left_ns <= 0) {
            /* It stays first in line, unless that would hold up a crowd that has yet to be seen. */
            if (poller->lively.count < MOST_PASSED_OVER)
                return;
            passed_over++;
            poller->next_lively++;
            continue;
        }
        if (thread)
            thread->long_looks += budget == &watch->for_new_threads;
        thread = thread && visit(poller, thread) ? thread : NULL;
        poller->next_lively = advance(poller, &poller->lively, poller->next_lively, thread);
        now_ns = time_budget_charge(budget, now_ns);
    }
}

/* Whether none of the process's threads has run since this one was last known to wait. */
static bool stood_still(struct poller *poller, const struct followed_thread *thread)
{
    struct followed_process *process = thread->process;
    if (process->looked_ns < poller->sweep_at_ns) {
        process->looked_ns = monotonic_ns();
        int64_t cpu_ns = proc_cpu_clock_ns(process->readable.pid);
        if (!cpu_ns || cpu_ns != process->cpu_ns)
            process->still_since_ns = monotonic_ns();
        process->cpu_ns = cpu_ns;
    }
    return process->still_since_ns <= thread->wait.known_ns && !poller->heir;
}

bool poller_saw_all_still(const struct poller *poller, int64_t since_ns)
{
    map_each (entry, &poller->watch->followed.processes) {
        const struct followed_process *process = entry->pointer;
        if (process->still_since_ns > since_ns || process->looked_ns < since_ns)
            return false;
    }
    return true;
}

static void look_at_dormant(struct poller *poller)
{
    struct watch *watch = poller->watch;
    struct time_budget *budget = poller->heir ? &watch->for_new_threads : &poller->for_dormant;
    int64_t now_ns = monotonic_ns();
    if (poller->next_dormant >= poller->dormant.count) {
        if (now_ns < poller->sweep_at_ns + SWEEP_INTERVAL_NS || budget->left_ns <= 0)
            return;
        poller->sweep_at_ns = now_ns;
        poller->next_dormant = 0;
    }
    while (poller->next_dormant < poller->dormant.count && budget->left_ns > 0 &&
           now_ns < watch->look_until_ns) {
        struct followed_thread *thread =
            find_listed(poller, poller->dormant.items[poller->next_dormant], true);
        bool is_still = thread && stood_still(poller, thread);
        if (is_still)
            confirm_wait(poller, thread, thread->process->looked_ns);
        bool is_new = thread && !is_still && thread->long_looks < NEW_THREAD_LOOKS &&
                      watch->for_new_threads.left_ns > 0;
        if (is_new)
            thread->long_looks++;
        if (thread && !is_still && !visit(poller, thread))
            thread = NULL;
        poller->next_dormant = advance(poller, &poller->dormant, poller->next_dormant, thread);
        if (!is_still || poller->next_dormant % STILL_THREADS_TIMED == 0)
            now_ns = time_budget_charge(is_new ? &watch->for_new_threads : budget, now_ns);
    }
    time_budget_charge(budget, now_ns);
}

void poller_book_sightings(struct poller *poller)
{
    struct watch *watch = poller->watch;
    vector_each (tid, &poller->sighted) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        if (thread && thread->wait.site)
            book_sighting(watch, thread, thread->wait.known_ns);
    }
    poller->sighted.count = 0;
}

void poller_look(struct poller *poller)
{
    look_at_lively(poller);
    look_at_dormant(poller);
}

void poller_settle(struct poller *poller, struct followed_thread *thread)
{
    struct watch *watch = poller->watch;
    if (thread->named_ns < thread->born_ns + YOUTH_NS && watch->for_new_threads.left_ns > 0) {
        int64_t now_ns = monotonic_ns();
        read_name(watch, thread, now_ns);
        time_budget_charge(&watch->for_new_threads, now_ns);
    }
}

void poller_finish(struct poller *poller, struct followed_thread *thread)
{
    struct watch *watch = poller->watch;
    poller->heir = NULL;
    if (poll_thread(poller, thread) != PROBE_GONE && thread->wait.site) {
        book_sighting(watch, thread, watch->horizon_ns);
        thread->blocked_owed_ns = 0;
        /* With many threads, the last is polled well after the recording's end. */
        thread->wait.known_ns = GREATER(watch->horizon_ns, thread->wait.booked_ns);
    }
    retire(watch, thread);
}

void poller_deinit(struct poller *poller)
{
    vector_free(&poller->lively);
    vector_free(&poller->dormant);
    vector_free(&poller->sighted);
}
