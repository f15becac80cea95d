#include "capture/metrics/source.h"

#include <errno.h>
#include <signal.h>

#include "base/chore.h"
#include "capture/metrics/go_meter.h"
#include "capture/metrics/held_period.h"
#include "capture/metrics/program_counts.h"
#include "capture/metrics/usage_meter.h"
#include "capture/processes/family.h"

/* A birth is known only to a tick, so a younger process waits for the end of the next period. */
#define MIN_AGE_NS (100 * MILLISECOND)
#define GO_INTERVAL_NS (20 * MILLISECOND)

/* Often enough that processes which come and go do not use up the session's pages. */
static const struct chore_pace sweep_pace = {
    .rarity = 200, .shortest_rest_ns = 250 * MILLISECOND, .longest_rest_ns = 60 * SECOND};

struct watched {
    pid_t pid;
    int64_t birth_ns;
    char name[TASK_NAME_SIZE];
    bool counts_from_birth; /* `before` is the moment of its birth, and is empty */
    bool has_ended;
    struct metric_snapshot before;
    struct held_period held;
    struct usage_meter usage;
    struct process_usage last_usage;
    int64_t usage_read_ns;
    struct program_counts counts;
    struct go_meter go;
};

struct metric_watch {
    struct collector *collector;
    int64_t period_ns;
    int64_t due_ns;
    int64_t go_due_ns;
    struct chore sweeping;
    u32_vector members; /* of the family */
    int64_t listed_ns;
    struct family family;
    struct count_source counts;
    const struct go_source *go;
    VECTOR(struct watched *) processes;
    struct map by_pid;
    struct metric_reading readings[MAX_READINGS];
};

static int64_t time_asleep_ns(void)
{
    return clock_ns(CLOCK_BOOTTIME) - monotonic_ns();
}

static void write_held(struct collector *collector, struct watched *process)
{
    held_period_write(&process->held, &collector->batch->chunk, (uint32_t)process->pid,
                      process->name, collector->start_ns);
}

static struct metric_snapshot take_snapshot(struct metric_watch *watch, struct watched *process)
{
    struct metric_snapshot now = {.time_ns = monotonic_ns(), .readings = watch->readings};
    struct process_usage usage = process->last_usage;
    /* While a process sleeps, all that can change is how much of it is in memory. */
    if (!sleep_witness_asks_for_reading(watch->collector->sleep_witness, &process->usage_read_ns) &&
        usage.resident_bytes && process_usage_read_resident(process->pid, &usage)) {
        snapshot_add_usage(&now, &usage, process->counts_from_birth);
        return now;
    }
    bool is_there = process_usage_read(process->pid, &usage) && usage.birth_ns == process->birth_ns;
    process->has_ended = !is_there || usage.has_exited;
    if (is_there) {
        memcpy(process->name, usage.name, sizeof process->name);
        usage_meter_complete(&process->usage, process->pid, watch->collector->sleep_witness,
                             &usage);
        process->last_usage = usage;
        snapshot_add_usage(&now, &usage, process->counts_from_birth);
    }
    return now;
}

static enum owner_state route_counts(void *context, pid_t pid, struct program_counts **counts)
{
    struct metric_watch *watch = context;
    struct watched *process = map_pointer(&watch->by_pid, (uint64_t)pid);
    *counts = process ? &process->counts : NULL;
    if (pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH))
        return OWNER_RUNS;
    return OWNER_IS_OVER;
}

static void add_program_figures(struct metric_watch *watch, struct watched *process,
                                struct metric_snapshot *now)
{
    const struct go_run *run = go_source_find(watch->go, process->pid);
    go_meter_poll(&process->go, run);
    go_meter_end_period(&process->go, run, process->before.time_ns, now);
    struct process *recorded = process_table_find(&watch->collector->processes, process->pid);
    const char *hidden =
        snapshot_take_counts(now, &process->counts, recorded ? recorded->heap_growth : 0);
    if (recorded)
        recorded->heap_growth = 0;
    if (hidden) {
        AUTO_FREE char *notice = format_string(
            "the program's metric %s is left out: dwell has one of that name, or too many", hidden);
        collector_notice_about(watch->collector, AFFECTS_METRICS, notice);
    }
    if (process->counts.has_refused)
        collector_notice_about(
            watch->collector, AFFECTS_METRICS,
            "some of the program's counters and gauges are missing: there can be 256, "
            "each with a name of its own, of 1 to 100 bytes");
}

static void begin_period(struct watched *process, struct metric_snapshot now)
{
    struct metric_reading *kept =
        must_realloc(process->before.readings, now.count + 1, sizeof *kept);
    memcpy(kept, now.readings, now.count * sizeof *kept);
    process->before =
        (struct metric_snapshot){.time_ns = now.time_ns, .readings = kept, .count = now.count};
    process->counts_from_birth = false;
}

static void end_period(struct metric_watch *watch, struct watched *process)
{
    if (process->has_ended)
        return;
    struct metric_snapshot now = take_snapshot(watch, process);
    add_program_figures(watch, process, &now);
    if (now.time_ns - process->before.time_ns >= SLIVER_NS)
        write_held(watch->collector, process);
    held_period_extend(&process->held, &process->before, &now);
    if (process->has_ended)
        write_held(watch->collector, process);
    begin_period(process, now);
}

static void start_watching(struct metric_watch *watch, pid_t pid, int64_t min_age_ns)
{
    struct process_usage usage;
    if (map_find(&watch->by_pid, (uint64_t)pid) || !process_usage_read(pid, &usage))
        return;
    int64_t birth_ns = usage.birth_ns - time_asleep_ns();
    if (monotonic_ns() - birth_ns < min_age_ns || (min_age_ns && usage.has_exited))
        return;
    struct watched *process = must_calloc(1, sizeof *process);
    process->pid = pid;
    process->birth_ns = usage.birth_ns;
    vector_push(&watch->processes, process);
    map_insert(&watch->by_pid, (uint64_t)pid)->pointer = process;
    if (founders_attached_ns(&watch->collector->founders, pid)) {
        begin_period(process, take_snapshot(watch, process));
    } else {
        process->before.time_ns = GREATER(birth_ns, watch->collector->start_ns);
        process->counts_from_birth = true;
    }
}

static void watched_destroy(struct watched *process)
{
    held_period_deinit(&process->held);
    usage_meter_deinit(&process->usage);
    program_counts_deinit(&process->counts);
    go_meter_deinit(&process->go);
    free(process->before.readings);
    free(process);
}

static void forget_ended(struct metric_watch *watch)
{
    size_t kept = 0;
    vector_each (process, &watch->processes) {
        if (!(*process)->has_ended) {
            watch->processes.items[kept++] = *process;
            continue;
        }
        map_remove(&watch->by_pid, (uint64_t)(*process)->pid);
        watched_destroy(*process);
    }
    watch->processes.count = kept;
}

static void watch_new_processes(struct metric_watch *watch)
{
    if (sleep_witness_asks_for_reading(watch->collector->sleep_witness, &watch->listed_ns)) {
        watch->members.count = 0;
        family_list(&watch->family, &watch->members);
    }
    vector_each (pid, &watch->members)
        start_watching(watch, (pid_t)*pid, MIN_AGE_NS);
}

static void end_all_periods(struct metric_watch *watch)
{
    watch_new_processes(watch);
    count_source_take(&watch->counts, route_counts, watch);
    vector_each (process, &watch->processes)
        end_period(watch, *process);
    forget_ended(watch);
}

static bool may_miss_a_process(const struct metric_watch *watch)
{
    vector_each (process, &watch->collector->processes.in_order)
        if (!(*process)->has_exited && !map_find(&watch->by_pid, (uint64_t)(*process)->pid))
            return true;
    return !watch->collector->hears_of_execs;
}

/* Looks for forks between periods, so that a process is known before its first ends. */
static void sweep(struct metric_watch *watch)
{
    if (may_miss_a_process(watch))
        watch_new_processes(watch);
    count_source_take(&watch->counts, route_counts, watch);
}

void metric_source_init(struct metric_source *source, struct collector *collector,
                        struct ring_reader *session, const struct go_source *go, int64_t period_ns)
{
    *source = (struct metric_source){0};
    if (!period_ns)
        return;
    struct metric_watch *watch = source->watch = must_calloc(1, sizeof *watch);
    watch->collector = collector;
    watch->counts.reader = session;
    watch->go = go;
    watch->period_ns = period_ns;
    watch->due_ns = monotonic_ns() + period_ns;
    family_init(&watch->family, &collector->founders, collector->start_ns);
    vector_each (process, &collector->processes.in_order)
        if (map_find(&collector->founders.by_pid, (uint32_t)(*process)->pid))
            start_watching(watch, (*process)->pid, 0);
}

void metric_source_poll(struct metric_source *source, int64_t now_ns)
{
    struct metric_watch *watch = source->watch;
    if (!watch)
        return;
    vector_each (process, &watch->processes)
        if (now_ns - (*process)->held.end_ns >= SLIVER_NS)
            write_held(watch->collector, *process);
    if (now_ns >= watch->go_due_ns) {
        watch->go_due_ns = now_ns + GO_INTERVAL_NS;
        vector_each (process, &watch->processes)
            if (!(*process)->has_ended)
                go_meter_poll(&(*process)->go, go_source_find(watch->go, (*process)->pid));
    }
    if (now_ns >= watch->sweeping.due_ns) {
        chore_begin(&watch->sweeping);
        sweep(watch);
        chore_end(&watch->sweeping, sweep_pace);
    }
    if (now_ns < watch->due_ns)
        return;
    /* Keep to the schedule, unless this period was so late that the next would be too short. */
    bool is_late = now_ns - watch->due_ns > watch->period_ns / 10;
    watch->due_ns = (is_late ? now_ns : watch->due_ns) + watch->period_ns;
    end_all_periods(watch);
}

void metric_source_note_exit(struct metric_source *source, pid_t pid)
{
    struct metric_watch *watch = source->watch;
    struct watched *process = watch ? map_pointer(&watch->by_pid, (uint64_t)pid) : NULL;
    if (!process)
        return;
    count_source_take(&watch->counts, route_counts, watch);
    end_period(watch, process);
}

void metric_source_finish(struct metric_source *source)
{
    if (!source->watch)
        return;
    end_all_periods(source->watch);
    vector_each (process, &source->watch->processes)
        write_held(source->watch->collector, *process);
}

void metric_source_deinit(struct metric_source *source)
{
    AUTO_FREE struct metric_watch *watch = TAKE(source->watch);
    if (!watch)
        return;
    vector_each (process, &watch->processes)
        watched_destroy(*process);
    vector_free(&watch->processes);
    map_deinit(&watch->by_pid);
    family_deinit(&watch->family);
    vector_free(&watch->members);
    count_source_deinit(&watch->counts);
}
