#include "capture/waits/newcomers.h"

#include <fcntl.h>
#include <unistd.h>

#include "capture/waits/time_share.h"

enum {
    MOST_IDS_AT_ONCE = 512,
    /* Full listings take at most one part in this many of a processor. */
    LISTING_TIME_SHARE = 200,
    LINKS_OF_EMPTY_FOLDER = 2,
};

/* How much of that share may be saved up, for when many threads start at once. */
#define LISTING_SAVED_NS (10 * SECOND)

static struct followed *followed_of(const struct newcomers *newcomers)
{
    return &newcomers->poller->watch->followed;
}

static struct followed_process *find_process(const struct newcomers *newcomers, pid_t pid)
{
    return map_pointer(&followed_of(newcomers)->processes, (uint32_t)pid);
}

/* All its time counts, unless it is older than the recording. */
static void add_thread(struct newcomers *newcomers, pid_t pid, pid_t tid, int64_t absent_ns)
{
    struct watch *watch = newcomers->poller->watch;
    struct proc_status status;
    if (followed_find(&watch->followed, tid) || !proc_read_thread_status(pid, tid, &status) ||
        status.is_exiting)
        return;
    int64_t now_ns = monotonic_ns();
    int64_t born_ns = GREATER(status.start_ns - (clock_ns(CLOCK_BOOTTIME) - now_ns), absent_ns);
    bool is_old = absent_ns == INT64_MAX || born_ns < watch->log.collector->start_ns;
    struct followed_thread *thread =
        followed_add(&watch->followed, pid, tid, NULL, is_old ? now_ns : born_ns);
    if (is_old)
        thread_probe_schedstat(&thread->readable.probe, &thread->settled);
    const struct followed_process *parent = find_process(newcomers, status.parent);
    if (pid == tid && parent)
        thread->process->readable.is_unknown_to_perf |= parent->readable.is_unknown_to_perf;
    poller_add(newcomers->poller, thread);
}

static void add_threads(struct newcomers *newcomers, pid_t pid, int64_t absent_ns)
{
    AUTO_VECTOR u32_vector tids = {0};
    int64_t now_ns = monotonic_ns();
    proc_list_threads(pid, &tids);
    vector_each (tid, &tids) {
        struct followed_thread *known = followed_find(followed_of(newcomers), (pid_t)*tid);
        if (!known)
            add_thread(newcomers, pid, (pid_t)*tid, absent_ns);
        else if (tids.count >= CROWD)
            known->alive_ns = now_ns;
    }
}

void newcomers_add_process(struct newcomers *newcomers, pid_t pid)
{
    add_threads(newcomers, pid, INT64_MAX);
}

/* "0.10 0.20 0.30 1/200 12345". 0 if it cannot be read. */
static pid_t read_last_id(struct newcomers *newcomers)
{
    char line[128];
    newcomers->loadavg = newcomers->loadavg ?: open("/proc/loadavg", O_RDONLY | O_CLOEXEC) + 1;
    ssize_t length = pread(newcomers->loadavg - 1, line, sizeof line - 1, 0);
    line[GREATER(length, 0)] = '\0';
    const char *last = strrchr(line, ' ');
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

void newcomers_begin(struct newcomers *newcomers, bool has_missed_some)
{
    newcomers->last_id = read_last_id(newcomers);
    newcomers->looked_ns = monotonic_ns();
    newcomers->has_missed_some |= has_missed_some;
}

static bool is_new_child(const struct newcomers *newcomers, const struct proc_status *status)
{
    return find_process(newcomers, status->parent) ||
           (newcomers->adopts_orphans && status->parent == getpid());
}

/* False if there is no such thread. */
static bool inspect(struct newcomers *newcomers, pid_t id)
{
    int64_t pid;
    struct proc_status status;
    if (!proc_read_status_number(id, "Tgid", &pid))
        return false;
    if (find_process(newcomers, (pid_t)pid) ||
        (pid == id && proc_read_status(id, &status) && is_new_child(newcomers, &status)))
        add_thread(newcomers, (pid_t)pid, id, newcomers->looked_ns);
    return true;
}

static void list_all(struct newcomers *newcomers)
{
    int64_t start_ns = monotonic_ns();
    int64_t recording_start_ns = newcomers->poller->watch->log.collector->start_ns;
    int64_t oldest_ns =
        recording_start_ns + (clock_ns(CLOCK_BOOTTIME) - start_ns) - 10 * MILLISECOND;
    AUTO_VECTOR u32_vector pids = {0};
    proc_list_processes(&pids);
    /* Parents mostly have the lower ids. */
    vector_each (pid, &pids) {
        struct proc_status status;
        if (find_process(newcomers, (pid_t)*pid) ||
            ((pid_t)*pid != getpid() && proc_read_status((pid_t)*pid, &status) &&
             is_new_child(newcomers, &status) && status.start_ns >= oldest_ns))
            add_threads(newcomers, (pid_t)*pid, recording_start_ns);
    }
    newcomers->has_missed_some = false;
    postpone(&newcomers->next_listing_ns, start_ns, LISTING_SAVED_NS,
             LISTING_TIME_SHARE * LESSER(monotonic_ns() - start_ns, 10 * MILLISECOND));
}

void newcomers_look(struct newcomers *newcomers)
{
    int64_t now_ns = monotonic_ns();
    pid_t last_id = read_last_id(newcomers);
    vector_each (id, &newcomers->unborn)
        inspect(newcomers, (pid_t)*id);
    newcomers->unborn.count = 0;
    struct time_budget *budget = &newcomers->poller->watch->for_new_threads;
    if (last_id < newcomers->last_id || last_id - newcomers->last_id > MOST_IDS_AT_ONCE ||
        (last_id != newcomers->last_id && budget->left_ns <= 0)) {
        newcomers->has_missed_some = true;
        newcomers->last_id = last_id;
    }
    for (int64_t since_ns = now_ns; newcomers->last_id < last_id;) {
        pid_t id = ++newcomers->last_id;
        if (!followed_find(followed_of(newcomers), id) && !inspect(newcomers, id))
            vector_push(&newcomers->unborn, (uint32_t)id);
        since_ns = time_budget_charge(budget, since_ns);
    }
    newcomers->looked_ns = now_ns;
}

/* A container may be shown a loadavg that is made up. */
void newcomers_check(struct newcomers *newcomers)
{
    map_each (entry, &followed_of(newcomers)->processes) {
        struct followed_process *process = entry->pointer;
        AUTO_FREE char *path = format_string("/proc/%d/task", process->readable.pid);
        struct stat folder;
        int64_t now_ns = monotonic_ns();
        if (stat(path, &folder) != 0)
            continue;
        size_t count = folder.st_nlink - LINKS_OF_EMPTY_FOLDER;
        bool is_crowd = process->thread_count >= CROWD;
        if (is_crowd && count == process->thread_count)
            process->all_alive_ns = now_ns;
        newcomers->has_missed_some |=
            count > process->thread_count || (is_crowd && count < process->thread_count);
    }
    vector_each (process, &newcomers->poller->watch->log.collector->processes.in_order)
        newcomers->has_missed_some |=
            !(*process)->has_exited && !find_process(newcomers, (*process)->pid);
}

void newcomers_catch_up(struct newcomers *newcomers, bool is_urgent)
{
    if (newcomers->has_missed_some && (is_urgent || monotonic_ns() >= newcomers->next_listing_ns))
        list_all(newcomers);
}

void newcomers_deinit(struct newcomers *newcomers)
{
    if (newcomers->loadavg)
        close(newcomers->loadavg - 1);
    vector_free(&newcomers->unborn);
}
