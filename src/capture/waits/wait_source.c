#include "capture/waits/wait_source.h"

#include <inttypes.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/debug_log.h"
#include "capture/perf/perf_rings.h"
#include "capture/waits/holders.h"

enum {
    SWITCH_RECORD_SIZE = 32,
    LARGEST_RECORD = 128,
    /* On one processor, in a window. At about 0.5 µs each, these cost the program 1%. */
    MOST_RECORDS = 2000,
    CROWDED_GO_SLOWDOWN = 3,
};

#define WINDOW_NS (100 * MILLISECOND)
#define SHORTEST_PAUSE_NS SECOND
#define LONGEST_PAUSE_NS (8 * SECOND)
#define LONGEST_LOOK_NS (2 * MILLISECOND)
/* When no thread has switched for this long, looks are no more frequent than the recorder's rounds.
 */
#define QUIET_NS (500 * MILLISECOND)
#define QUIET_PERIOD_NS (10 * MILLISECOND)
/* What each look may spend on short waits, on average. */
#define SHORT_WAITS_NS (30 * MICROSECOND)

static void poll_unless_open(struct wait_source *source, struct error *error)
{
    if (!error)
        return;
    DEBUG_LOG(DEBUG_WAITS, "polling, for want of switch records: %s", error->message);
    error_free(error);
    perf_events_deinit(&source->follower.events);
}

void wait_source_await_exec(struct wait_source *source, pid_t pid, bool wants_switches)
{
    vector_push(&source->first_pids, (uint32_t)pid);
    if (wants_switches)
        poll_unless_open(source, perf_events_open_for_exec(&source->follower.events, pid,
                                                           perf_switch_attributes()));
}

void wait_source_attach(struct wait_source *source, const u32_vector *pids, bool wants_switches)
{
    struct perf_events *events = &source->follower.events;
    vector_append(&source->first_pids, pids->items, pids->count);
    if (!wants_switches)
        return;
    struct error *error = perf_events_open_rings(events, perf_switch_attributes());
    vector_each (pid, pids)
        error = error ?: perf_events_add_process(events, (pid_t)*pid);
    poll_unless_open(source, error);
}

static bool is_open_until_horizon(const struct followed_thread *thread)
{
    return thread->state == THREAD_BLOCKED && thread->wait.site;
}

static void close_batch(void *context)
{
    struct wait_source *source = context;
    struct watch *watch = &source->watch;
    vector_each (entry, &watch->followed.in_order) {
        struct followed_thread *thread = *entry;
        if (thread->state == THREAD_POLLED)
            poller_settle(&source->poller, thread);
        int64_t until_ns =
            is_open_until_horizon(thread) ? watch->horizon_ns : thread->wait.known_ns;
        wait_log_book(&watch->log, thread, GREATER(until_ns, thread->wait.booked_ns));
        wait_log_settle(&watch->log, thread, watch->horizon_ns, false);
    }
    wait_log_close_batch(&watch->log, &watch->reader.sockets,
                         source->polled_in_batch ? WAITS_BY_POLLING : WAITS_BY_SWITCHES);
    source->polled_in_batch = !source->follows_switches;
}

static bool list_awake(void *context, pid_t pid, int64_t since_ns, u32_vector *tids)
{
    const struct followed *followed = &((struct wait_source *)context)->watch.followed;
    vector_each (entry, &followed->in_order) {
        const struct followed_thread *thread = *entry;
        /* A polled wait may have begun a little after it seems to. */
        if (thread->readable.probe.pid == pid &&
            (!thread->wait.site || thread->wait.begin_ns > since_ns - LONG_WAIT_NS))
            vector_push(tids, (uint32_t)thread_id(thread));
    }
    return map_find(&followed->processes, (uint32_t)pid);
}

static bool all_slept(void *context, int64_t since_ns)
{
    const struct wait_source *source = context;
    /* Its news may be a round late, which is a risk worth taking only for a crowd. */
    if (source->watch.followed.threads.count < CROWD || source->is_finishing ||
        source->stirred_ns >= since_ns)
        return false;
    if (source->follows_switches && !source->has_cut_off)
        return source->kept_up_ns > source->stirred_ns && !source->has_runner;
    return poller_saw_all_still(&source->poller, since_ns);
}

static struct time_budget full_budget(double share, int64_t most_ns)
{
    return (struct time_budget){.left_ns = most_ns, .most_ns = most_ns, .share = share};
}

static void set_budgets(struct wait_source *source, int64_t period_ns)
{
    struct watch *watch = &source->watch;
    watch->for_short_waits =
        full_budget(LESSER((double)SHORT_WAITS_NS / (double)period_ns, 0.5), 20 * MILLISECOND);
    watch->for_long_waits = full_budget(0.03, 200 * MILLISECOND);
    /* Enough to find and read ten thousand threads twice over. */
    watch->for_new_threads = full_budget(0.03, 3 * SECOND);
    watch->for_holders = full_budget(0.005, 20 * MILLISECOND);
    source->poller.for_dormant = full_budget(0.003, 20 * MILLISECOND);
}

bool wait_source_start(struct wait_source *source, struct collector *collector, int64_t period_ns,
                       bool is_launched)
{
    struct watch *watch = &source->watch;
    struct thread_probe own = {.pid = getpid(), .tid = gettid()};
    struct schedstat counts;
    if (!thread_probe_schedstat(&own, &counts) || !counts.runs) {
        collector_notice_about(collector, AFFECTS_WAITS,
                               "waits are not recorded: this kernel has no /proc/PID/schedstat");
        perf_events_deinit(&source->follower.events);
        return false;
    }
    /* A timer with slack fires along with the program's, and so looks would come as waits end. */
    prctl(PR_SET_TIMERSLACK, 1);
    watch->reader.collector = collector;
    watch->log = (struct wait_log){.collector = collector, .period_ns = period_ns};
    watch->log.stream = collector_open_stream(
        collector, (struct sample_stream){.type = WAIT_SAMPLE_TYPE, .period = 1});
    collector->batch_listener =
        (struct batch_listener){.on_closing = close_batch, .context = source};
    collector->sleep_witness =
        (struct sleep_witness){.list_awake = list_awake, .all_slept = all_slept, .context = source};
    collector->keeps_thread_ledgers = true;
    source->follower.watch = source->poller.watch = watch;
    source->newcomers =
        (struct newcomers){.poller = &source->poller, .adopts_orphans = is_launched};
    set_budgets(source, period_ns);
    source->follows_switches = source->follower.events.rings.count;
    source->polled_in_batch = !source->follows_switches;
    source->poller.heir = source->follows_switches ? &source->follower : NULL;
    source->pause_ns = SHORTEST_PAUSE_NS;
    /* A command may have started children already. */
    newcomers_begin(&source->newcomers, is_launched && !source->follows_switches);
    vector_each (pid, &source->first_pids)
        newcomers_add_process(&source->newcomers, (pid_t)*pid);
    watch->horizon_ns = source->looked_ns = source->changed_ns = source->window_ns = monotonic_ns();
    watch->gap_ns = period_ns;
    return true;
}

/* Their time is booked up to `until_ns`. */
static void release_threads(struct wait_source *source, int64_t until_ns)
{
    vector_each (entry, &source->watch.followed.in_order) {
        struct followed_thread *thread = *entry;
        if (thread->state == THREAD_POLLED)
            continue;
        switch_follower_release(&source->follower, thread, until_ns);
        poller_add(&source->poller, thread);
    }
}

static void back_off(struct wait_source *source, int64_t until_ns, const char *reason)
{
    int64_t now_ns = source->watch.horizon_ns;
    perf_events_enable(&source->follower.events, false);
    switch_follower_discard(&source->follower);
    release_threads(source, until_ns);
    newcomers_begin(&source->newcomers, true);
    source->pause_ns = now_ns - source->changed_ns > LONGEST_PAUSE_NS
                           ? SHORTEST_PAUSE_NS
                           : LESSER(2 * source->pause_ns, LONGEST_PAUSE_NS);
    source->follows_switches = false;
    source->polled_in_batch = true;
    source->poller.heir = NULL;
    source->changed_ns = now_ns;
    DEBUG_LOG(DEBUG_WAITS, "polling for %" PRId64 " ms, as %s", source->pause_ns / 2 / MILLISECOND,
              reason);
}

static void try_switches_again(struct wait_source *source)
{
    int64_t now_ns = source->watch.horizon_ns;
    if (!source->follower.events.rings.count || now_ns - source->changed_ns < source->pause_ns / 2)
        return;
    switch_follower_discard(&source->follower);
    perf_events_enable(&source->follower.events, true);
    newcomers_look(&source->newcomers);
    source->follows_switches = true;
    source->poller.heir = &source->follower;
    source->changed_ns = source->window_ns = now_ns;
    source->window_bytes = 0;
    DEBUG_LOG(DEBUG_WAITS, "following switch records again");
}

void wait_source_add_process(struct wait_source *source, pid_t pid)
{
    if (!source->watch.log.stream)
        return;
    struct error *refusal = perf_events_add_process(&source->follower.events, pid);
    if (refusal && source->follows_switches)
        back_off(source, source->watch.horizon_ns, "a process has no switch records");
    poll_unless_open(source, refusal);
    newcomers_add_process(&source->newcomers, pid);
}

static void poll_cut_off_processes(struct wait_source *source)
{
    vector_each (pid, &source->follower.cut_off) {
        newcomers_add_process(&source->newcomers, (pid_t)*pid);
        struct followed_process *process = map_pointer(&source->watch.followed.processes, *pid);
        if (!process)
            continue;
        process->readable.is_unknown_to_perf = true;
        if (!source->has_cut_off)
            newcomers_begin(&source->newcomers, true);
        source->has_cut_off = true;
    }
    source->follower.cut_off.count = 0;
}

static void follow_switches(struct wait_source *source, int64_t last_horizon_ns)
{
    const struct perf_events *events = &source->follower.events;
    int64_t now_ns = source->watch.horizon_ns;
    uint64_t unread = perf_rings_most_unread(events);
    if (unread + LARGEST_RECORD > events->rings.items->size) {
        back_off(source, last_horizon_ns, "switch records were lost");
        return;
    }
    switch_follower_drain(&source->follower);
    poll_cut_off_processes(source);
    source->window_bytes += unread;
    source->stirred_ns = unread ? now_ns : source->stirred_ns;
    int64_t windows = GREATER((now_ns - source->window_ns) / WINDOW_NS, 1);
    if (source->window_bytes > (uint64_t)windows * MOST_RECORDS * SWITCH_RECORD_SIZE)
        back_off(source, now_ns, "the program switches too often");
    if (now_ns - source->window_ns >= WINDOW_NS) {
        source->window_ns = now_ns;
        source->window_bytes = 0;
    }
}

static void reopen_waits(struct wait_source *source)
{
    struct watch *watch = &source->watch;
    if (source->opened_batch == watch->log.collector->batch_number + 1)
        return;
    source->opened_batch = watch->log.collector->batch_number + 1;
    vector_each (thread, &watch->followed.in_order)
        wait_log_open(&watch->log, *thread, watch->horizon_ns);
}

static void look(struct wait_source *source)
{
    struct watch *watch = &source->watch;
    int64_t now_ns = monotonic_ns();
    if (source->follower.unread.count || source->poller.lively.count ||
        watch->log.lock_waiters.count)
        source->stirred_ns = now_ns;
    int64_t period_ns = now_ns - source->stirred_ns < QUIET_NS
                            ? watch->log.period_ns
                            : GREATER(watch->log.period_ns, QUIET_PERIOD_NS);
    if (now_ns < watch->go_crowded_until_ns && watch->followed.processes.count == 1)
        period_ns = GREATER(period_ns, CROWDED_GO_SLOWDOWN * watch->log.period_ns);
    watch->gap_ns = now_ns - source->looked_ns;
    source->looked_ns = now_ns;
    /* At random, so as not to keep step with a program's own timers. */
    source->next_look_ns =
        now_ns + period_ns / 2 + (int64_t)(hash_u64((uint64_t)now_ns) % (uint64_t)period_ns);
    watch->look_until_ns = now_ns + GREATER(LONGEST_LOOK_NS, LESSER(period_ns, 5 * MILLISECOND));
    time_budget_refill(&watch->for_short_waits, watch->gap_ns);
    time_budget_refill(&watch->for_long_waits, watch->gap_ns);
    time_budget_refill(&watch->for_new_threads, watch->gap_ns);
    time_budget_refill(&watch->for_holders, watch->gap_ns);
    time_budget_refill(&source->poller.for_dormant, watch->gap_ns);

    switch_follower_look(&source->follower);
    if (!source->follows_switches || source->has_cut_off)
        newcomers_look(&source->newcomers);
    newcomers_catch_up(&source->newcomers, false);
    poller_look(&source->poller);
    holders_look(watch, &source->follower);
    socket_names_advance(&watch->reader.sockets);
}

static void end_all_waits(struct wait_source *source)
{
    struct watch *watch = &source->watch;
    AUTO_VECTOR u32_vector tids = {0};
    newcomers_catch_up(&source->newcomers, true);
    followed_list(&watch->followed, &tids);
    vector_each (tid, &tids) {
        struct followed_thread *thread = map_pointer(&watch->followed.threads, *tid);
        if (thread->state == THREAD_POLLED)
            poller_finish(&source->poller, thread);
        else
            switch_follower_finish(&source->follower, thread);
    }
    socket_names_finish(&watch->reader.sockets);
    perf_events_deinit(&source->follower.events);
}

void wait_source_drain(struct wait_source *source, bool has_events)
{
    struct watch *watch = &source->watch;
    struct collector *collector = watch->log.collector;
    if (source->next_look_ns == INT64_MAX)
        return;
    int64_t last_horizon_ns = watch->horizon_ns;
    watch->horizon_ns =
        GREATER(collector->label_listener.horizon_ns ?: monotonic_ns(), last_horizon_ns);
    source->follower.keeps_all_waits = has_events;
    poller_book_sightings(&source->poller);
    if (source->follows_switches)
        follow_switches(source, last_horizon_ns);
    else if (!source->is_finishing)
        try_switches_again(source);
    reopen_waits(source);
    if (source->is_finishing) {
        end_all_waits(source);
        source->next_look_ns = INT64_MAX;
    } else if (monotonic_ns() >= source->next_look_ns) {
        look(source);
    }
    collector_make_room(collector);
}

static void explain_denial(struct wait_source *source)
{
    pid_t pid = source->watch.reader.denied_pid;
    AUTO_FREE char *name = pid && !source->has_explained_denial ? proc_thread_name(pid, pid) : NULL;
    if (!name)
        return;
    AUTO_FREE char *notice =
        format_string("the waits of %s (%d) have no stacks, and show as " FRAME_UNREADABLE ": %s",
                      name, pid, site_reader_explain_denial(source->newcomers.adopts_orphans));
    collector_notice_about(source->watch.log.collector, AFFECTS_WAITS, notice);
    source->has_explained_denial = true;
}

void wait_source_keep_up(struct wait_source *source)
{
    struct watch *watch = &source->watch;
    bool any_ran = source->kept_up_ns <= source->stirred_ns || source->has_runner;
    source->kept_up_ns = watch->horizon_ns;
    source->has_runner = false;
    for (size_t i = 0; any_ran && i < watch->followed.in_order.count; i++) {
        const struct followed_thread *thread = watch->followed.in_order.items[i];
        source->has_runner |= thread->state == THREAD_RUNNING;
        int64_t running_ns =
            thread->state == THREAD_RUNNING ? watch->horizon_ns - thread->since_ns : 0;
        wait_log_report_running(&watch->log, thread, thread->ran_ns + running_ns, false);
    }
    if (!source->follows_switches && !source->is_finishing)
        newcomers_check(&source->newcomers);
    explain_denial(source);
    AUTO_FREE char *names = holders_find_deadlock(watch, &source->follower);
    AUTO_FREE char *line = names ? format_string("these threads are deadlocked: %s", names) : NULL;
    if (line)
        source->say(line);
}

void wait_source_finish(struct wait_source *source)
{
    source->is_finishing = true;
}

void wait_source_deinit(struct wait_source *source)
{
    struct watch *watch = &source->watch;
    if (watch->log.collector) {
        watch->log.collector->batch_listener = (struct batch_listener){0};
        watch->log.collector->sleep_witness = (struct sleep_witness){0};
    }
    vector_free(&source->first_pids);
    newcomers_deinit(&source->newcomers);
    poller_deinit(&source->poller);
    switch_follower_deinit(&source->follower);
    followed_deinit(&watch->followed);
    site_reader_deinit(&watch->reader);
    map_deinit(&watch->log.stacks);
    vector_free(&watch->log.lock_waiters);
}
