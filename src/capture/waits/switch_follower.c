#include "capture/waits/switch_follower.h"

#include "capture/perf/perf_rings.h"
#include "capture/perf/perf_sample.h"

/* Shorter waits that were not seen are too many to store, and too narrow for a timeline. */
#define SHORTEST_KEPT_NS (250 * MICROSECOND)
/* schedstat and the records are not of quite the same moment, and either can be ahead. */
#define MOST_AHEAD_NS (20 * MILLISECOND)
#define LONGEST_WAKEUP_NS (100 * MICROSECOND)

static bool sighting_is_within(const struct followed_thread *thread, int64_t begin_ns,
                               int64_t end_ns)
{
    const struct sighting *sighting = &thread->sighting;
    return sighting->site && sighting->begin_ns >= begin_ns && sighting->end_ns <= end_ns;
}

/* How much of the wait's end may have been spent on a run queue. */
static int64_t room_for_delay(const struct followed_thread *thread, const struct ended_wait *wait)
{
    int64_t blocked_until_ns = GREATER(wait->begin_ns, thread->wait.booked_ns);
    /* The thread may have been woken in the moment after /proc was read. */
    if (sighting_is_within(thread, wait->begin_ns, wait->end_ns))
        blocked_until_ns = GREATER(blocked_until_ns, thread->sighting.begin_ns);
    return wait->was_preempted ? 0 : GREATER(wait->end_ns - blocked_until_ns, 0);
}

static void read_counts(struct followed_thread *thread)
{
    struct schedstat counts;
    if (!thread_probe_schedstat(&thread->readable.probe, &counts))
        return;
    thread->delay_owed_ns =
        GREATER(thread->delay_owed_ns + counts.delay_ns - thread->settled.delay_ns, -MOST_AHEAD_NS);
    int64_t ran_between_records_ns = thread->ran_ns - thread->ran_at_settling_ns;
    thread->cpu_owed_ns = GREATER(thread->cpu_owed_ns + counts.ran_ns - thread->settled.ran_ns -
                                      ran_between_records_ns,
                                  -MOST_AHEAD_NS);
    thread->settled = counts;
    thread->ran_at_settling_ns = thread->ran_ns;
}

static void book_runqueue(struct switch_follower *follower, struct followed_thread *thread,
                          struct wait_period period, int64_t running_from_ns, int64_t running_to_ns)
{
    period.weight_ns = period.length_ns;
    int64_t shortest_ns = follower->keeps_all_waits ? 1 : SHORTEST_KEPT_NS;
    if (period.length_ns >= shortest_ns)
        wait_log_add_runqueue(&follower->watch->log, thread, period, running_from_ns,
                              running_to_ns);
    else
        thread->unseen_delay_ns += period.length_ns;
}

static void book_blocked(struct switch_follower *follower, struct followed_thread *thread,
                         const struct ended_wait *wait, int64_t delay_ns, int64_t cpu_ns)
{
    struct wait_log *log = &follower->watch->log;
    int64_t end_ns = wait->end_ns - cpu_ns;
    int64_t woken_ns = end_ns - delay_ns;
    thread->cpu_owed_ns -= cpu_ns;
    thread->ran_ns += cpu_ns;
    thread->ran_at_settling_ns += cpu_ns;
    if (sighting_is_within(thread, wait->begin_ns, wait->end_ns))
        wait_log_accept(log, thread, wait->begin_ns);
    if (thread->wait.site) {
        wait_log_open(log, thread, wait->end_ns - 1);
        wait_log_book(log, thread, woken_ns);
        wait_log_claim(thread, follower->watch->gap_ns);
        wait_log_add_wakeup(log, thread, delay_ns);
        wait_log_close(thread);
    } else {
        wait_log_add_unseen(log, thread, wait->begin_ns, woken_ns,
                            follower->keeps_all_waits ||
                                woken_ns - wait->begin_ns >= SHORTEST_KEPT_NS);
        book_runqueue(follower, thread,
                      (struct wait_period){.end_ns = end_ns, .length_ns = delay_ns}, INT64_MAX, 0);
    }
    thread->woke_ns = wait->end_ns;
}

/* When the thread next blocked after that wait, as far as is known. */
static int64_t next_blocking(const struct followed_thread *thread, const struct ended_wait *wait)
{
    while (++wait <= &vector_last(&thread->ended))
        if (!wait->was_preempted)
            return wait->begin_ns;
    return thread->state == THREAD_BLOCKED ? thread->since_ns : INT64_MAX;
}

static void book_ended_waits(struct switch_follower *follower, struct followed_thread *thread)
{
    int64_t room_ns = 0, wakeups = 0;
    vector_each (wait, &thread->ended) {
        wakeups += !wait->was_preempted;
        room_ns += room_for_delay(thread, wait);
        thread->delay_owed_ns -= wait->was_preempted ? wait->end_ns - wait->begin_ns : 0;
    }
    if (room_ns)
        read_counts(thread);
    int64_t delay_ns = LESSER(GREATER(thread->delay_owed_ns, 0), room_ns);
    thread->delay_owed_ns -= delay_ns;
    int64_t blocks_next_ns = 0;
    vector_each (wait, &thread->ended) {
        if (wait->was_preempted) {
            blocks_next_ns =
                blocks_next_ns >= wait->end_ns ? blocks_next_ns : next_blocking(thread, wait);
            book_runqueue(follower, thread,
                          (struct wait_period){.end_ns = wait->end_ns,
                                               .length_ns = wait->end_ns - wait->begin_ns},
                          thread->woke_ns, blocks_next_ns);
            continue;
        }
        int64_t own_room_ns = LESSER(room_for_delay(thread, wait), room_ns);
        int64_t own_ns = room_ns ? (int64_t)((__int128)delay_ns * own_room_ns / room_ns) : 0;
        delay_ns -= own_ns;
        room_ns -= own_room_ns;
        int64_t cpu_ns =
            LESSER(GREATER(thread->cpu_owed_ns, 0) / GREATER(wakeups, 1), LONGEST_WAKEUP_NS);
        wakeups--;
        book_blocked(follower, thread, wait, own_ns, LESSER(cpu_ns, own_room_ns - own_ns));
    }
    thread->ended.count = 0;
}

static void enqueue(struct switch_follower *follower, struct followed_thread *thread)
{
    if (!thread->is_queued)
        vector_push(&follower->unread, (uint32_t)thread_id(thread));
    thread->is_queued = true;
}

/* Ends what the thread was doing. A thread that two events follow has each record twice. */
static void change_state(struct switch_follower *follower, struct followed_thread *thread,
                         enum thread_state state, int64_t time_ns)
{
    if (thread->state == THREAD_POLLED || time_ns < thread->since_ns ||
        (state == THREAD_RUNNING) == (thread->state == THREAD_RUNNING))
        return;
    if (thread->state == THREAD_RUNNING) {
        thread->ran_ns += time_ns - thread->since_ns;
    } else {
        if (!thread->ended.count)
            vector_push(&follower->woken, (uint32_t)thread_id(thread));
        vector_push(&thread->ended, {.begin_ns = thread->since_ns,
                                     .end_ns = time_ns,
                                     .was_preempted = thread->state == THREAD_PREEMPTED});
    }
    thread->state = state;
    thread->since_ns = time_ns;
    if (state == THREAD_BLOCKED)
        enqueue(follower, thread);
}

/* Books all of its time up to then. */
static void stop_following(struct switch_follower *follower, struct followed_thread *thread,
                           int64_t time_ns)
{
    time_ns = GREATER(time_ns, thread->since_ns);
    change_state(follower, thread, THREAD_RUNNING, time_ns);
    thread->ran_ns += time_ns - thread->since_ns;
    thread->since_ns = time_ns;
    book_ended_waits(follower, thread);
}

struct record {
    struct perf_event_header header;
    struct cursor body;
    pid_t pid; /* of the thread that was running */
    pid_t tid;
    int64_t time_ns;
};

static void on_switch(struct switch_follower *follower, const struct record *record)
{
    struct followed *followed = &follower->watch->followed;
    struct followed_thread *thread = followed_find(followed, record->tid);
    uint16_t flags = record->header.misc;
    /* The news of its birth was lost. Its counts from before are no part of the recording. */
    if (!thread && record->tid > 0) {
        thread = followed_add(followed, record->pid, record->tid, NULL, record->time_ns);
        thread->state = THREAD_RUNNING;
        thread_probe_schedstat(&thread->readable.probe, &thread->settled);
    }
    if (!thread || thread->state == THREAD_POLLED || record->time_ns < thread->since_ns)
        return;
    enum thread_state state = !(flags & PERF_RECORD_MISC_SWITCH_OUT)        ? THREAD_RUNNING
                              : flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? THREAD_PREEMPTED
                                                                            : THREAD_BLOCKED;
    if (thread->is_presumed_running && state == THREAD_RUNNING)
        thread->state = THREAD_PREEMPTED;
    thread->is_presumed_running = false;
    change_state(follower, thread, state, record->time_ns);
}

static void on_birth(struct switch_follower *follower, struct record *record)
{
    struct followed *followed = &follower->watch->followed;
    pid_t pid = (pid_t)cursor_u32(&record->body);
    cursor_u32(&record->body); /* the parent's */
    pid_t tid = (pid_t)cursor_u32(&record->body);
    const struct followed_thread *parent = followed_find(followed, record->tid);
    if (tid > 0 && !followed_find(followed, tid))
        followed_add(followed, pid, tid, parent ? parent->name : NULL, record->time_ns)->state =
            THREAD_PREEMPTED;
}

static void on_end(struct switch_follower *follower, struct record *record)
{
    struct watch *watch = follower->watch;
    pid_t pid = (pid_t)cursor_u32(&record->body);
    cursor_u32(&record->body);
    struct followed_thread *thread =
        followed_find(&watch->followed, (pid_t)cursor_u32(&record->body));
    if (!thread || thread->state == THREAD_POLLED)
        return;
    bool is_first = thread_id(thread) == pid;
    stop_following(follower, thread, record->time_ns);
    wait_log_retire(&watch->log, &watch->followed, thread, record->time_ns);
    /* An exec of a set-user-id program ends a process's perf events, and looks the same. */
    struct proc_status status;
    if (is_first && proc_read_status(pid, &status) && !status.is_exiting)
        vector_push(&follower->cut_off, (uint32_t)pid);
}

static void on_name(struct switch_follower *follower, struct record *record)
{
    struct watch *watch = follower->watch;
    cursor_u32(&record->body);
    struct followed_thread *thread =
        followed_find(&watch->followed, (pid_t)cursor_u32(&record->body));
    if (!thread)
        return;
    book_ended_waits(follower, thread);
    if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        readable_process_deinit(&thread->process->readable);
        wait_site_destroy(TAKE(thread->sighting.site));
    }
    if (followed_rename(thread, cursor_string(&record->body)))
        wait_log_rename(&watch->log, thread);
}

static void take_record(void *follower, struct cursor bytes, const struct perf_ring *ring)
{
    (void)ring;
    struct record record = {.body = bytes};
    cursor_copy(&record.body, &record.header, sizeof record.header);
    struct cursor trailer =
        cursor_from(bytes, perf_record_time_offset(record.header) - 2 * sizeof(uint32_t));
    record.pid = (pid_t)cursor_u32(&trailer);
    record.tid = (pid_t)cursor_u32(&trailer);
    record.time_ns = (int64_t)cursor_u64(&trailer);
    if (record.header.type == PERF_RECORD_SWITCH)
        on_switch(follower, &record);
    else if (record.header.type == PERF_RECORD_FORK)
        on_birth(follower, &record);
    else if (record.header.type == PERF_RECORD_EXIT)
        on_end(follower, &record);
    else if (record.header.type == PERF_RECORD_COMM)
        on_name(follower, &record);
}

static void judge_sighting(struct watch *watch, struct followed_thread *thread)
{
    if (thread->state == THREAD_BLOCKED &&
        sighting_is_within(thread, thread->since_ns, watch->horizon_ns)) {
        wait_log_accept(&watch->log, thread, thread->since_ns);
        wait_log_open(&watch->log, thread, watch->horizon_ns);
    }
    if (thread->state != THREAD_POLLED)
        wait_site_destroy(TAKE(thread->sighting.site));
}

void switch_follower_drain(struct switch_follower *follower)
{
    struct watch *watch = follower->watch;
    perf_rings_read(&follower->events, watch->horizon_ns, take_record, follower);
    vector_each (tid, &follower->woken) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        if (thread)
            book_ended_waits(follower, thread);
    }
    vector_each (tid, &follower->sighted) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        if (thread)
            judge_sighting(watch, thread);
    }
    follower->woken.count = follower->sighted.count = 0;
}

static void ignore_record(void *context, struct cursor record, const struct perf_ring *ring)
{
    (void)context;
    (void)record;
    (void)ring;
}

void switch_follower_discard(struct switch_follower *follower)
{
    perf_rings_read(&follower->events, INT64_MAX - 1, ignore_record, NULL);
}

void switch_follower_look(struct switch_follower *follower)
{
    struct watch *watch = follower->watch;
    int64_t now_ns = monotonic_ns();
    size_t kept = 0;
    vector_each (tid, &follower->unread) {
        struct followed_thread *thread = followed_find(&watch->followed, (pid_t)*tid);
        if (!thread)
            continue;
        /* It stays until a sighting has been accepted. */
        thread->is_queued = thread->state == THREAD_BLOCKED && !thread->wait.site;
        if (!thread->is_queued)
            continue;
        follower->unread.items[kept++] = *tid;
        struct time_budget *budget = now_ns - thread->since_ns > LONG_WAIT_NS
                                         ? watch_budget_for_long(watch, thread)
                                         : &watch->for_short_waits;
        if (budget->left_ns <= 0 || now_ns > watch->look_until_ns || thread->sighting.site)
            continue;
        thread->long_looks += budget == &watch->for_new_threads;
        watch_read(watch, thread);
        if (thread->sighting.site)
            vector_push(&follower->sighted, *tid);
        now_ns = time_budget_charge(budget, now_ns);
    }
    follower->unread.count = kept;
}

void switch_follower_adopt(struct switch_follower *follower, struct followed_thread *thread,
                           int64_t since_ns, bool is_blocked)
{
    thread->is_presumed_running = !is_blocked;
    thread->state = is_blocked ? THREAD_BLOCKED : THREAD_RUNNING;
    thread->since_ns = thread->woke_ns = since_ns;
    thread->ran_at_settling_ns = thread->ran_ns;
    thread->unseen_delay_ns += GREATER(thread->delay_owed_ns, 0);
    thread->unseen_ns[0] += GREATER(thread->blocked_owed_ns, 0);
    thread->delay_owed_ns = thread->blocked_owed_ns = thread->cpu_owed_ns = 0;
    if (is_blocked)
        enqueue(follower, thread);
}

void switch_follower_release(struct switch_follower *follower, struct followed_thread *thread,
                             int64_t now_ns)
{
    wait_site_destroy(TAKE(thread->sighting.site));
    if (thread->state == THREAD_BLOCKED && thread->wait.site) {
        thread->wait.known_ns = GREATER(thread->wait.known_ns, now_ns);
        thread->delay_owed_ns += thread->wait.counts.delay_ns - thread->settled.delay_ns;
        thread->settled = thread->wait.counts;
        thread->settled_ns = thread->wait.known_ns;
    } else {
        /* A wait of unknown site is left to the poller, which finds it in the counts. */
        if (thread->state == THREAD_RUNNING)
            stop_following(follower, thread, now_ns);
        thread->settled.ran_ns += thread->ran_ns - thread->ran_at_settling_ns;
        thread->settled.delay_ns -= thread->delay_owed_ns;
        thread->delay_owed_ns = 0;
        thread->settled_ns = thread->since_ns;
    }
    thread->state = THREAD_POLLED;
}

void switch_follower_finish(struct switch_follower *follower, struct followed_thread *thread)
{
    struct watch *watch = follower->watch;
    if (thread->state == THREAD_BLOCKED && thread->wait.site)
        wait_log_book(&watch->log, thread, watch->horizon_ns);
    else
        stop_following(follower, thread, watch->horizon_ns);
    wait_log_retire(&watch->log, &watch->followed, thread, watch->horizon_ns);
}

void switch_follower_deinit(struct switch_follower *follower)
{
    perf_events_deinit(&follower->events);
    vector_free(&follower->woken);
    vector_free(&follower->unread);
    vector_free(&follower->sighted);
    vector_free(&follower->cut_off);
}
