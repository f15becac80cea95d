/*
 * A dump is a very short recording that stays in memory. Blocked threads are read as waits are. A
 * thread that runs shows nothing in /proc, so it gets a perf event, and its first sample is used.
 */
#include "capture/waits/thread_dump.h"

#include <sys/resource.h>

#include "capture/collect/accounting.h"
#include "capture/perf/perf_source.h"
#include "capture/waits/holders.h"
#include "symbols/demangle.h"

#define SAMPLE_PERIOD_NS (200 * MICROSECOND)
/* A thread may be waiting for a processor, or be in the kernel, which a user cannot sample. */
#define PATIENCE_NS (200 * MILLISECOND)

struct dumper {
    struct collector collector;
    struct watch watch;
    struct switch_follower unused_follower;
    struct perf_source perf;
    u32_vector running;
};

/* The collector hands no batch over while it has a listener for labels. */
static void ignore_sample(void *context, pid_t pid, pid_t tid, struct unlabelled_sample sample)
{
    (void)context;
    (void)pid;
    (void)tid;
    (void)sample;
}

/* Leaves in `running` those that did not hold still while they were read. */
static void read_blocked_threads(struct dumper *dumper)
{
    struct watch *watch = &dumper->watch;
    size_t kept = 0;
    vector_each (tid, &dumper->running) {
        struct followed_thread *thread = map_pointer(&watch->followed.threads, *tid);
        struct schedstat before;
        if (!thread_probe_schedstat(&thread->readable.probe, &before) ||
            watch_read(watch, thread) == PROBE_GONE)
            followed_remove(&watch->followed, thread);
        else if (thread->sighting.site && thread->sighting.counts.runs == before.runs)
            wait_log_accept(&watch->log, thread, thread->sighting.begin_ns);
        else
            dumper->running.items[kept++] = *tid;
    }
    dumper->running.count = kept;
}

static void drop_sampled_threads(struct dumper *dumper)
{
    const struct process *process = collector_process(&dumper->collector, dumper->collector.root);
    size_t kept = 0;
    vector_each (tid, &dumper->running)
        if (!map_find(&process->thread_ledgers, *tid))
            dumper->running.items[kept++] = *tid;
    dumper->running.count = kept;
}

static void catch_running_threads(struct dumper *dumper, struct warnings *warnings)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    struct error *refusal =
        perf_events_open_for_threads(&dumper->perf.events, dumper->collector.root, &dumper->running,
                                     perf_cpu_attributes(SAMPLE_PERIOD_NS));
    if (refusal)
        perf_events_deinit(&dumper->perf.events);
    for (int64_t until_ns = monotonic_ns() + PATIENCE_NS;
         dumper->running.count && monotonic_ns() < until_ns;) {
        nanosleep(&(struct timespec){.tv_nsec = SAMPLE_PERIOD_NS}, NULL);
        perf_source_drain(&dumper->perf, &dumper->collector);
        drop_sampled_threads(dumper);
        read_blocked_threads(dumper);
    }
    perf_source_deinit(&dumper->perf);
    if (refusal && dumper->running.count)
        warnings_add(warnings, "running threads have no stacks: %s", refusal->message);
    error_free(refusal);
}

static const char *keep_string(struct thread_dump *dump, const char *string)
{
    return string_table_get(&dump->strings, string_table_intern(&dump->strings, string));
}

static void add_frames(struct thread_dump *dump, const struct chunk *chunk,
                       struct dumped_thread *thread)
{
    for (uint32_t stack = thread->stack; stack; stack = chunk->stacks.items[stack - 1].caller) {
        const struct chunk_location *location =
            &chunk->locations.items[chunk->stacks.items[stack - 1].location - 1];
        for (uint32_t i = 0; i < location->line_count; i++) {
            struct chunk_line line = chunk->lines.items[location->first_line + i];
            const struct chunk_function *function = &chunk->functions.items[line.function - 1];
            const char *symbol = string_table_get(&chunk->strings, function->symbol);
            AUTO_FREE char *readable = demangle(symbol, DEMANGLE_SHORT);
            vector_push(
                &thread->frames,
                {.function = keep_string(dump, readable ?: symbol),
                 .file = keep_string(dump, string_table_get(&chunk->strings, function->file)),
                 .line = line.line});
        }
    }
}

static void add_tags(struct thread_dump *dump, const struct chunk *chunk, uint32_t last,
                     struct dumped_thread *thread)
{
    for (uint32_t id = last; id; id = chunk->tags.items[id - 1].previous) {
        const struct chunk_tag *tag = &chunk->tags.items[id - 1];
        struct text key = string_table_text(&chunk->strings, tag->key);
        const char *text = keep_string(dump, string_table_get(&chunk->strings, tag->text));
        thread->state = text_is(key, TAG_WAIT) ? text : thread->state;
        thread->call = text_is(key, TAG_CALL) ? text : thread->call;
        thread->on = text_is(key, TAG_ON) ? text : thread->on;
        thread->holder = text_is(key, TAG_HOLDER) ? text : thread->holder;
        thread->holder_tid = text_is(key, TAG_HOLDER_TID) ? (pid_t)tag->number : thread->holder_tid;
        thread->is_deadlocked |= text_is(key, TAG_DEADLOCK);
    }
}

static int lower_tid_first(const void *left, const void *right)
{
    return COMPARE(((const struct dumped_thread *)left)->tid,
                   ((const struct dumped_thread *)right)->tid);
}

static void describe_threads(struct thread_dump *dump, const struct dumper *dumper,
                             const struct chunk *chunk)
{
    CLEANUP(map_deinit) struct map samples = {0}; /* by tid; a wait goes before a CPU sample */
    vector_each (stream, &chunk->sampled)
        vector_each (sample, &stream->samples)
            map_insert(&samples, chunk->threads.items[sample->thread - 1].tid)->pointer = sample;
    map_each (entry, &dumper->watch.followed.threads) {
        const struct followed_thread *followed = entry->pointer;
        const struct chunk_sample *sample = map_pointer(&samples, entry->key);
        struct dumped_thread thread = {.tid = thread_id(followed),
                                       .name = keep_string(dump, followed->name),
                                       .state = "running",
                                       .call = "",
                                       .on = "",
                                       .holder = "",
                                       .stack = sample ? sample->stack : 0};
        add_tags(dump, chunk, sample ? sample->tags : 0, &thread);
        add_frames(dump, chunk, &thread);
        if (!thread.frames.count)
            vector_push(&thread.frames, {.function = FRAME_UNSAMPLED, .file = ""});
        vector_push(&dump->threads, thread);
    }
    vector_sort(&dump->threads, lower_tid_first);
}

static void name_all(struct thread_dump *dump, struct dumper *dumper)
{
    struct watch *watch = &dumper->watch;
    for (char *names; (names = holders_find_deadlock(watch, &dumper->unused_follower));)
        free(names);
    map_each (entry, &watch->followed.threads) {
        struct followed_thread *thread = entry->pointer;
        if (thread->wait.site && thread->sighting.site)
            thread->wait.site->cause.is_deadlocked = thread->sighting.site->cause.is_deadlocked;
        wait_log_open(&watch->log, thread, 0);
        wait_log_book(&watch->log, thread, thread->wait.known_ns + 1);
    }
    socket_names_finish(&watch->reader.sockets);
    wait_log_close_batch(&watch->log, &watch->reader.sockets, WAITS_BY_POLLING);
    struct batch *batch = collector_take_batch(&dumper->collector, monotonic_ns());
    batch_symbolize(batch, &dump->warnings);
    describe_threads(dump, dumper, &batch->chunk);
    batch_destroy(batch);
}

static void dumper_deinit(struct dumper *dumper)
{
    followed_deinit(&dumper->watch.followed);
    site_reader_deinit(&dumper->watch.reader);
    vector_free(&dumper->watch.log.lock_waiters);
    vector_free(&dumper->running);
    collector_deinit(&dumper->collector);
}

struct error *thread_dump_take(struct thread_dump *dump, pid_t pid)
{
    *dump = (struct thread_dump){0};
    struct proc_status status;
    int64_t process_id = 0;
    if (!proc_read_status(pid, &status) || status.has_exited)
        return error_new("there is no process %d", pid);
    if (proc_read_status_number(pid, "Tgid", &process_id) && process_id != pid)
        return error_new("%d is a thread of process %d; give that", pid, (int)process_id);

    CLEANUP(dumper_deinit) struct dumper dumper = {0};
    struct collector *collector = &dumper.collector;
    collector_init(collector);
    collector->root = pid;
    collector->label_listener.await_label = ignore_sample;
    collector->mappings_heard_ns = INT64_MAX;
    collector->hears_of_execs = collector->keeps_thread_ledgers = true;
    accounting_open_stream(collector, "perf", SAMPLE_PERIOD_NS);
    dumper.watch.reader.collector = collector;
    dumper.watch.log = (struct wait_log){
        .collector = collector,
        .stream = collector_open_stream(
            collector, (struct sample_stream){.type = WAIT_SAMPLE_TYPE, .period = 1})};
    collector_read_mappings(collector, pid, &collector_process(collector, pid)->kernel_view);
    proc_list_threads(pid, &dumper.running);
    vector_each (tid, &dumper.running)
        followed_add(&dumper.watch.followed, pid, (pid_t)*tid, NULL, collector->start_ns);
    read_blocked_threads(&dumper);
    if (dumper.running.count && !dumper.watch.reader.denied_pid)
        catch_running_threads(&dumper, &dump->warnings);
    if (dumper.watch.reader.denied_pid)
        return error_new("cannot read process %d: %s", pid, site_reader_explain_denial(false));
    name_all(dump, &dumper);
    return dump->threads.count ? NULL : error_new("process %d has ended", pid);
}

void thread_dump_deinit(struct thread_dump *dump)
{
    vector_each (thread, &dump->threads)
        vector_free(&thread->frames);
    vector_free(&dump->threads);
    warnings_deinit(&dump->warnings);
    string_table_deinit(&dump->strings);
}
