#include "capture/ptrace/runners.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"

#define LIVELY_FOR_NS (300 * MILLISECOND)
#define MOST_UNEXPLAINED_NS (2 * MILLISECOND)
/* One sample cannot speak for more. The rest shows as [unsampled]. */
#define MOST_OWED_NS (100 * MILLISECOND)

/* Returns how long it has run since it was last read. */
static int64_t read_runner(struct runners *runners, struct runner *runner, int64_t now_ns)
{
    int64_t before_ns = runner->counts.ran_ns;
    if (!thread_probe_schedstat(&runner->probe, &runner->counts) ||
        runner->counts.ran_ns <= before_ns)
        return 0;
    runner->owed_ns = LESSER(runner->owed_ns + runner->counts.ran_ns - before_ns, MOST_OWED_NS);
    runner->ran_at_ns = now_ns;
    if (!runner->is_listed)
        vector_push(&runners->lively, runner);
    runner->is_listed = true;
    return runner->counts.ran_ns - before_ns;
}

static void destroy_all(struct map *by_tid)
{
    map_each (entry, by_tid) {
        struct runner *runner = entry->pointer;
        thread_probe_deinit(&runner->probe);
        free(runner);
    }
    map_deinit(by_tid);
}

static void read_all(struct runners *runners, int64_t now_ns)
{
    AUTO_VECTOR u32_vector tids = {0};
    struct map living = {0};
    proc_list_threads(runners->pid, &tids);
    runners->lively.count = 0;
    vector_each (tid, &tids) {
        if (map_find(&living, *tid))
            continue;
        struct runner *runner = runners_find(runners, (pid_t)*tid);
        if (!runner) {
            runner = must_malloc(sizeof *runner);
            *runner = (struct runner){.probe = {.pid = runners->pid, .tid = (pid_t)*tid}};
        }
        map_remove(&runners->by_tid, *tid);
        map_insert(&living, *tid)->pointer = runner;
        if (runner->is_listed)
            vector_push(&runners->lively, runner);
        read_runner(runners, runner, now_ns);
    }
    destroy_all(&runners->by_tid);
    runners->by_tid = living;
    runners->unexplained_ns = 0;
}

void runners_start_from_now(struct runners *runners)
{
    runners->clock_ns = proc_cpu_clock_ns(runners->pid);
    read_all(runners, 0);
    map_each (entry, &runners->by_tid) {
        struct runner *runner = entry->pointer;
        runner->owed_ns = 0;
    }
}

static void drop_sleepers(struct runners *runners, int64_t now_ns)
{
    size_t kept = 0;
    vector_each (entry, &runners->lively) {
        struct runner *runner = *entry;
        runner->is_listed = now_ns - runner->ran_at_ns < LIVELY_FOR_NS;
        if (runner->is_listed)
            runners->lively.items[kept++] = runner;
        else
            thread_probe_deinit(&runner->probe);
    }
    runners->lively.count = kept;
}

bool runners_read(struct runners *runners, int64_t now_ns)
{
    /* The clock is read first, so that the threads' times are never behind it. */
    int64_t advance_ns = proc_cpu_clock_ns(runners->pid) - runners->clock_ns;
    drop_sleepers(runners, now_ns);
    if (advance_ns <= 0)
        return false;
    runners->clock_ns += advance_ns;
    runners->unexplained_ns += advance_ns;
    vector_each (runner, &runners->lively)
        runners->unexplained_ns -= read_runner(runners, *runner, now_ns);
    if (runners->unexplained_ns > MOST_UNEXPLAINED_NS)
        read_all(runners, now_ns);
    return true;
}

struct runner *runners_find(const struct runners *runners, pid_t tid)
{
    return map_pointer(&runners->by_tid, (uint32_t)tid);
}

int64_t runners_owed_ns(const struct runners *runners)
{
    int64_t owed_ns = 0;
    map_each (entry, &runners->by_tid)
        owed_ns += ((const struct runner *)entry->pointer)->owed_ns;
    return owed_ns;
}

void runners_deinit(struct runners *runners)
{
    destroy_all(&runners->by_tid);
    vector_free(&runners->lively);
    *runners = (struct runners){.pid = runners->pid};
}
