#include "capture/perf/task_watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scheduling.h"
#include "capture/perf/perf_rings.h"

enum {
    /* The recorder takes them four times a second. More than this, it is not taking any. */
    MAX_UNTAKEN = 1 << 14
};

/* An exec is announced before the new program has its arguments. */
#define RETRY_NS (100 * MICROSECOND)
#define ARGUMENTS_PATIENCE_NS (500 * MILLISECOND)
/* A program that only starts threads must not keep this one awake. */
#define REST_NS (500 * MICROSECOND)

struct watcher {
    struct task_watch *watch;
    VECTOR(struct awaited_command {
        pid_t pid;
        int64_t since_ns;
    }) awaited;
    bool saw_process;
};

static void publish(struct task_watch *watch, pid_t pid, struct process_facts *news)
{
    pthread_mutex_lock(&watch->lock);
    if (watch->facts.count < MAX_UNTAKEN) {
        struct map_entry *entry = map_insert(&watch->facts, (uint32_t)pid);
        entry->pointer = entry->pointer ?: must_calloc(1, sizeof *news);
        process_facts_merge(entry->pointer, news);
    }
    pthread_mutex_unlock(&watch->lock);
    process_facts_deinit(news);
}

static void take_record(void *context, struct cursor record, const struct perf_ring *ring)
{
    (void)ring;
    struct watcher *watcher = context;
    struct perf_event_header header;
    cursor_copy(&record, &header, sizeof header);
    pid_t pid = (pid_t)cursor_u32(&record);
    struct process_facts news = {0};
    if (header.type == PERF_RECORD_COMM && header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        vector_push(&watcher->awaited, {.pid = pid, .since_ns = monotonic_ns()});
        watcher->saw_process = true;
        return;
    }
    cursor_u32(&record); /* the parent */
    if ((header.type != PERF_RECORD_FORK && header.type != PERF_RECORD_EXIT) ||
        (pid_t)cursor_u32(&record) != pid)
        return;
    watcher->saw_process = true;
    if (header.type == PERF_RECORD_FORK)
        process_facts_read_birth(&news, pid);
    else
        process_facts_read_end(&news, pid);
    publish(watcher->watch, pid, &news);
}

static void read_commands(struct watcher *watcher)
{
    size_t kept = 0;
    vector_each (awaited, &watcher->awaited) {
        struct process_facts news = {0};
        struct proc_status status;
        if (process_facts_read_command(&news, awaited->pid))
            publish(watcher->watch, awaited->pid, &news);
        else if (monotonic_ns() - awaited->since_ns < ARGUMENTS_PATIENCE_NS &&
                 proc_read_status(awaited->pid, &status) && !status.is_exiting)
            watcher->awaited.items[kept++] = *awaited;
    }
    watcher->awaited.count = kept;
}

static void *run(void *argument)
{
    struct watcher watcher = {.watch = argument};
    const struct perf_events *events = &watcher.watch->events;
    ask_for_prompt_wakeups();
    AUTO_VECTOR VECTOR(struct pollfd) watched = {0};
    vector_push(&watched, {.fd = watcher.watch->stop_signal, .events = POLLIN, .revents = 0});
    vector_each (ring, &events->rings)
        vector_push(&watched, {.fd = ring->descriptor, .events = POLLIN, .revents = 0});
    while (!watched.items->revents) {
        watcher.saw_process = false;
        perf_rings_read(events, INT64_MAX, take_record, &watcher);
        read_commands(&watcher);
        if (!watcher.saw_process && !watcher.awaited.count)
            nanosleep(&(struct timespec){.tv_nsec = REST_NS}, NULL);
        ppoll(watched.items, watched.count,
              watcher.awaited.count ? &(struct timespec){.tv_nsec = RETRY_NS} : NULL, NULL);
        /* An event whose processes have all exited would wake us without end. */
        vector_each (ring, &watched)
            ring->fd = ring->revents & POLLHUP ? -1 : ring->fd;
    }
    vector_free(&watcher.awaited);
    return NULL;
}

void task_watch_start(struct task_watch *watch)
{
    if (!watch->events.rings.count || (watch->stop_signal = eventfd(0, EFD_CLOEXEC)) < 0)
        return;
    pthread_mutex_init(&watch->lock, NULL);
    watch->has_thread = pthread_create(&watch->thread, NULL, run, watch) == 0;
    if (!watch->has_thread)
        close(watch->stop_signal);
}

void task_watch_take(struct task_watch *watch, pid_t pid, struct process_facts *facts)
{
    if (!watch->has_thread)
        return;
    pthread_mutex_lock(&watch->lock);
    AUTO_FREE struct process_facts *news = map_pointer(&watch->facts, (uint32_t)pid);
    map_remove(&watch->facts, (uint32_t)pid);
    pthread_mutex_unlock(&watch->lock);
    if (!news)
        return;
    process_facts_merge(facts, news);
    process_facts_deinit(news);
}

void task_watch_deinit(struct task_watch *watch)
{
    if (watch->has_thread) {
        eventfd_write(watch->stop_signal, 1);
        pthread_join(watch->thread, NULL);
        close(watch->stop_signal);
    }
    map_each (entry, &watch->facts) {
        process_facts_deinit(entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&watch->facts);
    perf_events_deinit(&watch->events);
    *watch = (struct task_watch){0};
}
