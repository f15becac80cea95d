#include "capture/go/go_source.h"

#include "capture/go/heap_switch.h"
#include "capture/go/sample_tags.h"
#include "recording/goroutines.h"

/* Between sweeps that serve only to tag CPU samples. */
#define TAGGING_PERIOD_NS (10 * MILLISECOND)

struct go_run *go_source_find(const struct go_source *source, pid_t pid)
{
    vector_each (run, &source->runs)
        if ((*run)->process.pid == pid && !(*run)->ended_in)
            return *run;
    return NULL;
}

/* Its last samples come after a run has ended. */
static struct goroutine_follower *follower_of(const struct go_source *source, pid_t pid,
                                              const struct module *program)
{
    for (size_t i = source->runs.count; i--;) {
        struct go_run *run = source->runs.items[i];
        if (run->process.pid == pid && go_process_module(&run->process) == program)
            return run->goroutines.process ? &run->goroutines : NULL;
    }
    return NULL;
}

static void tag_running(void *source, const struct taken_sample *sample,
                        const code_frame_vector *frames, const struct unwind_trail *trail,
                        struct goroutine_tags *tags)
{
    struct goroutine_follower *follower =
        follower_of(source, sample->process->pid, sample->space->executable);
    if (follower)
        go_tag_running(follower, sample, frames, trail, tags);
}

static void tag_blocked(void *source, pid_t pid, pid_t tid, code_frame_vector *frames,
                        enum truncation *truncation, struct goroutine_tags *tags)
{
    struct go_run *run = go_source_find(source, pid);
    if (run && run->goroutines.process)
        go_tag_blocked(&run->goroutines, tid, frames, truncation, tags);
}

static bool is_runtimes_wait(void *context, struct thread_identity thread,
                             const code_frame_vector *frames)
{
    struct go_source *source = context;
    const struct go_binary *binary =
        go_binaries_get(&source->discovery.binaries, thread.executable);
    /* Where goroutines cannot be read, the threads' waits are all that there is. */
    return !(binary->is_ready && binary->layout.refusals[GO_GOROUTINES]) &&
           go_wait_is_runtimes(follower_of(source, thread.pid, thread.executable), thread.tid,
                               frames);
}

void go_source_init(struct go_source *source, struct collector *collector)
{
    *source = (struct go_source){.collector = collector, .discovery.binaries.collector = collector};
}

void go_source_start(struct go_source *source, struct go_settings settings)
{
    struct collector *collector = source->collector;
    bool *is_wanted = source->discovery.binaries.is_wanted;
    is_wanted[GO_GOROUTINES] = settings.waits || collector->cpu;
    is_wanted[GO_HEAP] = collector->heap_period;
    is_wanted[GO_METRICS] = is_wanted[GO_COLLECTIONS] = settings.takes_metrics;
    source->is_finished = !memchr(is_wanted, true, GO_FEATURES);
    source->settings = settings;
    source->discovery.is_launched = settings.is_launched;
    go_binaries_explain_refusals(&source->discovery.binaries);
    family_init(&source->discovery.family, &collector->founders, collector->start_ns);
    collector->goroutine_witness = (struct goroutine_witness){.tag_running = tag_running,
                                                              .tag_blocked = tag_blocked,
                                                              .is_runtimes_wait = is_runtimes_wait,
                                                              .context = source};
}

void go_source_await_layout(struct go_source *source, pid_t pid, struct address_space *code)
{
    collector_read_mappings(source->collector, pid, code);
    if (code->executable && code->executable->is_go)
        go_binaries_get(&source->discovery.binaries, code->executable);
    worker_finish(&source->discovery.binaries.worker);
}

bool go_source_prepare(struct go_source *source, pid_t pid, const struct address_space *code)
{
    if (!source->collector->heap_period || !code->executable || !code->executable->is_go)
        return true;
    worker_poll(&source->discovery.binaries.worker);
    const struct go_binary *binary = go_binaries_get(&source->discovery.binaries, code->executable);
    if (binary->is_ready)
        go_heap_switch_on_at_exec(pid, &binary->layout, address_space_program_bias(code),
                                  source->collector->heap_period);
    return binary->is_ready;
}

static bool uses(const struct go_source *source, const struct go_run *run, enum go_feature feature)
{
    return source->discovery.binaries.is_wanted[feature] && go_process_has(&run->process, feature);
}

static void begin_run(void *context, struct go_process process)
{
    struct go_source *source = context;
    const struct go_settings *settings = &source->settings;
    struct go_run *run = must_calloc(1, sizeof *run);
    run->process = process;
    vector_push(&source->runs, run);
    if (uses(source, run, GO_GOROUTINES)) {
        goroutine_follower_init(&run->goroutines, &run->process, settings->waits,
                                settings->waits ? settings->wait_period_ns : TAGGING_PERIOD_NS);
        run->goroutines.sites.calls = settings->calls;
    }
    if (run->goroutines.waits && !source->census)
        source->census = collector_open_stream(
            source->collector, (struct sample_stream){.type = GOROUTINE_SAMPLE_TYPE, .period = 1});
    if (uses(source, run, GO_HEAP))
        go_heap_init(&run->heap, &run->process);
    go_collections_init(&run->collections, &run->process);
}

static void add_to_census(const struct go_source *source, const struct go_run *run,
                          struct chunk_sample sample)
{
    struct batch *batch = source->collector->batch;
    sample.thread = batch_add_identity(batch, go_process_identity(&run->process));
    vector_push(&batch->chunk.sampled.items[source->census->index].samples, sample);
}

static void take_census(const struct go_source *source, struct go_run *run, int64_t now_ns)
{
    struct collector *collector = source->collector;
    struct goroutine_follower *follower = &run->goroutines;
    /* Half of a first sweep would pass for all that there is. */
    if (!follower->waits || !follower->has_swept)
        return;
    int64_t time_ns = now_ns - collector->start_ns;
    follower->has_changed = false;
    map_each (entry, &follower->sites.by_key) {
        struct goroutine_site *site = entry->pointer;
        if (!site->members)
            continue;
        goroutine_site_enter_batch(site, collector);
        const struct sample_tag state = {.key = TAG_STATE, .text = site->state};
        add_to_census(source, run,
                      (struct chunk_sample){
                          .time_ns = time_ns,
                          .weight = site->members,
                          .stack = site->stack_id,
                          .tags = batch_add_tags(collector->batch, site->tags_id, &state, 1)});
    }
}

static void end_run(struct go_source *source, struct go_run *run, bool has_exited)
{
    struct collector *collector = source->collector;
    if (run->goroutines.waits) {
        goroutine_follower_book(&run->goroutines, true);
        take_census(source, run, monotonic_ns());
    }
    if (run->goroutines.waits && has_exited)
        add_to_census(
            source, run,
            (struct chunk_sample){
                .time_ns = monotonic_ns() - collector->start_ns + 1,
                .stack = batch_add_frame(collector->batch, 0, marker_frame(MARKER_UNKNOWN))});
    if (run->heap.process && has_exited)
        go_heap_note_exit(&run->heap);
    if (run->heap.process)
        go_heap_deinit(&run->heap);
    run->ended_in = collector->batch_number + 1;
    go_discovery_note_end(&source->discovery, run->process.pid);
}

static void destroy_run(struct go_source *source, struct go_run *run)
{
    if (!run->ended_in && run->heap.process)
        go_heap_deinit(&run->heap);
    goroutine_follower_deinit(&run->goroutines);
    go_discovery_release(&source->discovery, &run->process);
    free(run);
}

bool go_source_drain(struct go_source *source)
{
    if (source->is_finished)
        return false;
    bool is_busy = false;
    size_t kept = 0;
    vector_each (run, &source->runs) {
        if (!(*run)->ended_in && !go_process_refresh(&(*run)->process))
            end_run(source, *run, true);
        if ((*run)->ended_in && (*run)->ended_in < source->collector->batch_number)
            destroy_run(source, *run);
        else
            source->runs.items[kept++] = *run;
    }
    source->runs.count = kept;
    go_discovery_look(&source->discovery, begin_run, source);
    vector_each (entry, &source->runs) {
        struct go_run *run = *entry;
        if (run->ended_in)
            continue;
        is_busy |= run->goroutines.process && goroutine_follower_look(&run->goroutines);
        is_busy |= run->heap.process && go_heap_look(&run->heap);
        if (uses(source, run, GO_COLLECTIONS))
            go_collections_look(&run->collections, &run->process);
        if (!run->was_counted && run->goroutines.has_swept) {
            run->was_counted = true;
            take_census(source, run, monotonic_ns());
        }
    }
    collector_make_room(source->collector);
    return is_busy;
}

void go_source_keep_up(struct go_source *source)
{
    vector_each (run, &source->runs)
        if (!(*run)->ended_in && (*run)->goroutines.has_changed)
            take_census(source, *run, monotonic_ns());
}

void go_source_flush(struct go_source *source, bool is_last)
{
    /* The user hears of a program that cannot be read, however short its life. */
    if (is_last)
        worker_finish(&source->discovery.binaries.worker);
    vector_each (run, &source->runs)
        if (!(*run)->ended_in && (*run)->goroutines.waits) {
            goroutine_follower_book(&(*run)->goroutines, true);
            take_census(source, *run, monotonic_ns());
        }
}

void go_source_begin_piece(struct go_source *source)
{
    struct collector *collector = source->collector;
    int64_t time_ns = collector->start_ns + collector->batch->chunk.info.begin_ns;
    vector_each (run, &source->runs) {
        if (!(*run)->ended_in && (*run)->heap.process)
            go_heap_state_all(&(*run)->heap, HEAP_GROUP_STILL_LIVE, time_ns);
        /* A range that starts in this piece needs one from before its start. */
        if (!(*run)->ended_in)
            take_census(source, *run, time_ns);
    }
}

void go_source_finish(struct go_source *source)
{
    go_source_drain(source);
    vector_each (entry, &source->runs) {
        struct go_run *run = *entry;
        if (run->ended_in)
            continue;
        if (run->goroutines.waits)
            goroutine_follower_sweep(&run->goroutines);
        if (run->heap.process)
            go_heap_read(&run->heap);
        end_run(source, run, false);
    }
    source->is_finished = true;
}

void go_source_deinit(struct go_source *source)
{
    if (!source->collector)
        return;
    source->collector->goroutine_witness = (struct goroutine_witness){0};
    vector_each (run, &source->runs)
        destroy_run(source, *run);
    vector_free(&source->runs);
    go_discovery_deinit(&source->discovery);
}
