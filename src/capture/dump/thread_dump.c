/*
 * A dump is a very short recording that stays in memory. Blocked threads are read as waits are. A
 * thread that runs shows nothing in /proc, so it gets a perf event, and its first sample is used.
 * In Go, the goroutines take the place of the runtime's threads.
 */
#include "capture/dump/thread_dump.h"

#include <sys/resource.h>

#include "base/regex.h"
#include "capture/collect/accounting.h"
#include "capture/go/go_source.h"
#include "capture/perf/perf_source.h"
#include "capture/waits/holders.h"
#include "recording/goroutines.h"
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
    struct go_source go;
    struct goroutine_follower *goroutines; /* or NULL */
    struct module_cache *lent_modules;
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
    struct perf_events *events = &dumper->perf.events;
    struct error *refusal = perf_events_open_rings(events, perf_cpu_attributes(SAMPLE_PERIOD_NS));
    vector_each (tid, &dumper->running)
        refusal = refusal ?: perf_events_add_thread(events, dumper->collector.root, (pid_t)*tid);
    if (refusal)
        perf_source_close(&dumper->perf);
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

static struct text binary_of(const struct chunk *chunk, uint32_t stack)
{
    uint32_t module = chunk->locations.items[chunk->stacks.items[stack - 1].location - 1].module;
    return string_table_text(&chunk->strings, module ? chunk->modules.items[module - 1].path : 0);
}

/* As in reports, Python's frames stand for the interpreter's own. NULL if the stack has none. */
static struct regex *find_hidden_binaries(const struct chunk *chunk, uint32_t stack)
{
    for (; stack; stack = chunk->stacks.items[stack - 1].caller)
        if (text_is(binary_of(chunk, stack), PYTHON_MODULE_PATH))
            return regex_create_fixed(INTERPRETER_BINARIES);
    return NULL;
}

static void add_frames(struct thread_dump *dump, const struct chunk *chunk,
                       struct dumped_thread *thread)
{
    AUTO_REGEX struct regex *hidden = find_hidden_binaries(chunk, thread->stack);
    for (uint32_t stack = thread->stack; stack; stack = chunk->stacks.items[stack - 1].caller) {
        bool is_hidden = hidden && regex_matches(hidden, binary_of(chunk, stack));
        const struct chunk_location *location =
            &chunk->locations.items[chunk->stacks.items[stack - 1].location - 1];
        for (uint32_t i = 0; i < location->line_count; i++) {
            struct chunk_line line = chunk->lines.items[location->first_line + i];
            const struct chunk_function *function = &chunk->functions.items[line.function - 1];
            if (is_hidden &&
                !text_is(string_table_text(&chunk->strings, function->file), PYTHON_BUILT_IN_FILE))
                continue;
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
        thread->creator = text_is(key, TAG_CREATED_BY) ? text : thread->creator;
        thread->goroutine = text_is(key, TAG_GOROUTINE) ? (uint64_t)tag->number : thread->goroutine;
        thread->is_deadlocked |= text_is(key, TAG_DEADLOCK);
    }
}

static int lower_id_first(const void *left, const void *right)
{
    const struct dumped_thread *a = left;
    const struct dumped_thread *b = right;
    return COMPARE(a->goroutine, b->goroutine) ?: COMPARE(a->tid, b->tid);
}

static struct dumped_thread describe(struct thread_dump *dump, const struct chunk *chunk,
                                     const struct chunk_sample *sample)
{
    struct dumped_thread thread = {.creator = "",
                                   .name = "",
                                   .state = "running",
                                   .call = "",
                                   .on = "",
                                   .holder = "",
                                   .stack = sample ? sample->stack : 0};
    add_tags(dump, chunk, sample ? sample->tags : 0, &thread);
    return thread;
}

static void add(struct thread_dump *dump, const struct chunk *chunk, struct dumped_thread thread)
{
    add_frames(dump, chunk, &thread);
    if (!thread.frames.count)
        vector_push(&thread.frames, {.function = FRAME_UNSAMPLED, .file = ""});
    vector_push(&dump->threads, thread);
}

static bool is_go_thread(const struct dumper *dumper, pid_t tid)
{
    return dumper->goroutines &&
           go_threads_has(&dumper->goroutines->threads, dumper->goroutines->process, tid);
}

/* Each goroutine is listed once: as it is parked, or else as its thread was found. */
static void describe_all(struct thread_dump *dump, const struct dumper *dumper,
                         const struct chunk *chunk)
{
    CLEANUP(map_deinit) struct map samples = {0}; /* by tid; a wait goes before a CPU sample */
    CLEANUP(map_deinit) struct map listed = {0};  /* goroutines */
    vector_each (stream, &chunk->sampled)
        vector_each (sample, &stream->samples) {
            uint32_t tid = chunk->threads.items[sample->thread - 1].tid;
            struct dumped_thread parked = describe(dump, chunk, tid ? NULL : sample);
            if (tid)
                map_insert(&samples, tid)->pointer = sample;
            else if (parked.goroutine && !map_insert(&listed, parked.goroutine)->number++)
                add(dump, chunk, parked);
        }
    map_each (entry, &dumper->watch.followed.threads) {
        const struct followed_thread *followed = entry->pointer;
        struct dumped_thread thread = describe(dump, chunk, map_pointer(&samples, entry->key));
        thread.tid = thread_id(followed);
        thread.name = keep_string(dump, followed->name);
        if (thread.goroutine ? !map_insert(&listed, thread.goroutine)->number++
                             : !is_go_thread(dumper, thread.tid))
            add(dump, chunk, thread);
    }
    for (size_t i = 0; dumper->goroutines && i < dumper->goroutines->slots.count; i++) {
        const struct goroutine_slot *slot = &dumper->goroutines->slots.items[i];
        if (!slot->site || map_find(&listed, slot->id))
            continue;
        struct dumped_thread running = describe(
            dump, chunk,
            &(struct chunk_sample){.stack = slot->site->stack_id, .tags = slot->site->tags_id});
        running.goroutine = slot->id;
        add(dump, chunk, running);
    }
    vector_sort(&dump->threads, lower_id_first);
}

/* This first sweep reads no stacks. It lets the threads' samples be matched with goroutines. */
static void find_goroutines(struct dumper *dumper)
{
    struct go_source *go = &dumper->go;
    go_source_start(go, (struct go_settings){0});
    CLEANUP(address_space_deinit) struct address_space code = {0};
    go_source_await_layout(go, dumper->collector.root, &code);
    go_source_drain(go);
    struct go_run *run = go_source_find(go, dumper->collector.root);
    dumper->goroutines = run && run->goroutines.process ? &run->goroutines : NULL;
    if (dumper->goroutines)
        goroutine_follower_sweep(dumper->goroutines);
}

static void read_goroutines(struct dumper *dumper)
{
    dumper->goroutines->waits = &dumper->watch;
    goroutine_follower_sweep(dumper->goroutines);
    goroutine_follower_book(dumper->goroutines, false);
    vector_each (slot, &dumper->goroutines->slots)
        if (slot->site)
            goroutine_site_enter_batch(slot->site, &dumper->collector);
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
    if (dumper->goroutines)
        read_goroutines(dumper);
    socket_names_finish(&watch->reader.sockets);
    wait_log_close_batch(&watch->log, &watch->reader.sockets, WAITS_BY_POLLING);
    struct batch *batch = collector_take_batch(&dumper->collector, monotonic_ns());
    batch_symbolize(batch, &dump->warnings);
    describe_all(dump, dumper, &batch->chunk);
    batch_destroy(batch);
    notice_set_summarize(&dumper->collector.notices, AFFECTS_WAITS, &dump->warnings);
}

static void swap_modules(struct dumper *dumper)
{
    struct module_cache own = dumper->collector.modules;
    dumper->collector.modules = *dumper->lent_modules;
    *dumper->lent_modules = own;
}

static void dumper_deinit(struct dumper *dumper)
{
    go_source_deinit(&dumper->go);
    followed_deinit(&dumper->watch.followed);
    site_reader_deinit(&dumper->watch.reader);
    vector_free(&dumper->watch.log.lock_waiters);
    vector_free(&dumper->running);
    swap_modules(dumper);
    collector_deinit(&dumper->collector);
}

struct error *thread_dump_take(struct thread_dump *dump, pid_t pid, struct module_cache *modules)
{
    *dump = (struct thread_dump){0};
    struct proc_status status;
    if (!proc_read_status(pid, &status) || status.has_exited)
        return error_new("there is no process %d", pid);

    CLEANUP(dumper_deinit) struct dumper dumper = {.lent_modules = modules};
    struct collector *collector = &dumper.collector;
    collector_init(collector);
    swap_modules(&dumper);
    collector->root = pid;
    founders_add(&collector->founders, pid, collector->start_ns);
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
    interpreters_note(&collector->runtimes->python, pid,
                      &collector_process(collector, pid)->kernel_view);
    go_source_init(&dumper.go, collector);
    find_goroutines(&dumper);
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
