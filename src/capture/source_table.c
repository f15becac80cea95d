#include "capture/source_table.h"

#include "capture/attaching.h"
#include "capture/process_log.h"
#include "capture/session/heap_events.h"
#include "capture/session/heap_notices.h"
#include "capture/session/resident.h"

/* While the file is stalled, a period of metrics lasts until it can be written. */
enum {
    MAX_UNWRITTEN_POINTS = 1 << 20
};

/* For those that recorder_start.c has set up with the program, and whose state is the recorder's.
 */
static struct error *start_with_recorder(struct recorder *recorder, void **state)
{
    *state = recorder;
    return NULL;
}

static bool drain_perf(void *state)
{
    struct recorder *recorder = state;
    /* A process says where its return stubs lead. It may have ended by now, and cannot be asked. */
    if (recorder->calls.has_started && recorder->perf.events.rings.count)
        preload_source_drain(&recorder->preload);
    return perf_source_drain(&recorder->perf, &recorder->collector);
}

static void settle_perf(void *state, bool is_last)
{
    struct recorder *recorder = state;
    if (is_last)
        perf_source_settle_counts(&recorder->perf, &recorder->collector);
}

static const struct source_type perf = {
    .start = start_with_recorder, .drain = drain_perf, .upkeep = settle_perf};

static struct error *start_preloaded(struct recorder *recorder, void **state)
{
    *state = &recorder->preload;
    return NULL;
}

static bool drain_preloaded(void *source)
{
    return preload_source_drain(source);
}

static void sweep_preloaded(void *source, bool is_last)
{
    preload_source_sweep(source, is_last);
}

static void explain_heap(void *source, bool is_last)
{
    heap_explain_gaps(((struct preload_source *)source)->collector, is_last);
}

static void restate_heap(void *source)
{
    preload_source_begin_piece(source);
}

static const struct source_type preloaded = {
    .start = start_preloaded,
    .drain = drain_preloaded,
    .upkeep = sweep_preloaded,
    .flush = explain_heap,
    .begin_piece = restate_heap,
};

static struct error *start_resident(struct recorder *recorder, void **state)
{
    if (!recorder->options->heap_period)
        return NULL;
    struct resident_source *source = *state = must_calloc(1, sizeof *source);
    source->collector = &recorder->collector;
    source->next_reading_ns = monotonic_ns() + 10 * MILLISECOND;
    heap_note_start(source->collector);
    return NULL;
}

static bool poll_resident(void *source)
{
    resident_source_poll(source);
    return false;
}

static void finish_resident(void *source)
{
    resident_source_finish(source);
}

static void stop_resident(void *source)
{
    resident_source_deinit(source);
    free(source);
}

static const struct source_type resident = {.start = start_resident,
                                            .drain = poll_resident,
                                            .finish = finish_resident,
                                            .stop = stop_resident};

static struct error *start_waits(struct recorder *recorder, void **state)
{
    const struct record_options *options = recorder->options;
    recorder->waits.say = recorder->listener->say;
    bool is_on =
        options->wait_period_ns && wait_source_start(&recorder->waits, &recorder->collector,
                                                     options->wait_period_ns, options->command);
    *state = is_on ? recorder : NULL;
    return NULL;
}

static bool drain_waits(void *state)
{
    struct recorder *recorder = state;
    wait_source_drain(&recorder->waits, recorder->events.rings.count);
    return false;
}

static int64_t next_look_at_waits(void *recorder)
{
    return ((struct recorder *)recorder)->waits.next_look_ns;
}

static void keep_up_with_waits(void *recorder, bool is_last)
{
    (void)is_last;
    wait_source_keep_up(&((struct recorder *)recorder)->waits);
}

static void finish_waits(void *recorder)
{
    wait_source_finish(&((struct recorder *)recorder)->waits);
}

static const struct source_type waits = {
    .start = start_waits,
    .drain = drain_waits,
    .next_drain_ns = next_look_at_waits,
    .upkeep = keep_up_with_waits,
    .finish = finish_waits,
};

static struct error *start_go(struct recorder *recorder, void **state)
{
    const struct record_options *options = recorder->options;
    go_source_start(&recorder->go,
                    (struct go_settings){
                        .waits = recorder->waits.watch.log.stream ? &recorder->waits.watch : NULL,
                        .wait_period_ns = options->wait_period_ns,
                        .calls = call_options_hook(&options->calls) ? &recorder->calls : NULL,
                        .takes_metrics = options->metrics_period_ns,
                        .is_launched = options->command});
    *state = &recorder->go;
    return NULL;
}

static bool drain_go(void *source)
{
    return go_source_drain(source);
}

static void keep_up_with_go(void *source, bool is_last)
{
    (void)is_last;
    go_source_keep_up(source);
}

static void flush_go(void *source, bool is_last)
{
    go_source_flush(source, is_last);
}

static void restate_go(void *source)
{
    go_source_begin_piece(source);
}

static void finish_go(void *source)
{
    go_source_finish(source);
}

static const struct source_type go = {
    .start = start_go,
    .drain = drain_go,
    .upkeep = keep_up_with_go,
    .flush = flush_go,
    .begin_piece = restate_go,
    .finish = finish_go,
};

static struct error *start_events(struct recorder *recorder, void **state)
{
    *state = recorder->events.session ? &recorder->events : NULL;
    return NULL;
}

static bool events_are_unread(const struct event_source *source)
{
    return source->session->pool.events_are_unread;
}

static void begin_round_of_events(void *source)
{
    if (!events_are_unread(source))
        event_source_begin_round(source);
}

static bool drain_events(void *source)
{
    return !events_are_unread(source) && event_source_drain(source);
}

static void sweep_events(void *source, bool is_last)
{
    (void)is_last;
    event_source_sweep(source);
}

static void flush_events(void *source, bool is_last)
{
    event_source_flush(source, is_last);
}

static const struct source_type events = {
    .start = start_events,
    .begin_round = begin_round_of_events,
    .drain = drain_events,
    .upkeep = sweep_events,
    .flush = flush_events,
};

static struct error *start_metrics(struct recorder *recorder, void **state)
{
    metric_source_init(&recorder->metrics, &recorder->collector, &recorder->preload.reader,
                       &recorder->go, recorder->options->metrics_period_ns);
    return start_with_recorder(recorder, state);
}

static void poll_metrics(void *state, int64_t now_ns)
{
    struct recorder *recorder = state;
    if (recorder->collector.batch->chunk.points.count < MAX_UNWRITTEN_POINTS)
        metric_source_poll(&recorder->metrics, now_ns);
}

static void end_metrics_of(void *recorder, pid_t pid)
{
    metric_source_note_exit(&((struct recorder *)recorder)->metrics, pid);
}

static void finish_metrics(void *recorder)
{
    metric_source_finish(&((struct recorder *)recorder)->metrics);
}

static void stop_metrics(void *recorder)
{
    metric_source_deinit(&((struct recorder *)recorder)->metrics);
}

static const struct source_type metrics = {
    .start = start_metrics,
    .tick = poll_metrics,
    .note_exit = end_metrics_of,
    .finish = finish_metrics,
    .stop = stop_metrics,
};

static struct error *start_ptrace(struct recorder *recorder, void **state)
{
    *state = recorder->ptrace.sampling.collector ? &recorder->ptrace : NULL;
    if (*state)
        ptrace_source_start(&recorder->ptrace);
    return NULL;
}

static void begin_round_of_ptrace(void *source)
{
    ((struct ptrace_source *)source)->sampling.woke_ns = monotonic_ns();
}

static bool drain_ptrace(void *source)
{
    ptrace_source_drain(source);
    return false;
}

static int64_t next_interruption(void *source)
{
    return ((struct ptrace_source *)source)->next_look_ns;
}

static void keep_up_with_ptrace(void *source, bool is_last)
{
    ptrace_source_keep_up(source, is_last);
}

static void copy_stopped_threads(void *source)
{
    ptrace_source_collect(source);
}

static bool is_interrupting(void *source, pid_t tid)
{
    return ptrace_source_is_tracing(source, tid);
}

static void finish_ptrace(void *source)
{
    ptrace_source_finish(source);
}

static const struct source_type ptrace_sampler = {
    .start = start_ptrace,
    .begin_round = begin_round_of_ptrace,
    .drain = drain_ptrace,
    .next_drain_ns = next_interruption,
    .upkeep = keep_up_with_ptrace,
    .attend_to_stops = copy_stopped_threads,
    .is_tracing = is_interrupting,
    .finish = finish_ptrace,
};

static struct error *start_new_programs(struct recorder *recorder, void **state)
{
    *state = recorder->new_programs.collector ? &recorder->new_programs : NULL;
    return NULL;
}

static bool holds_any(void *programs)
{
    return ((struct new_programs *)programs)->held.count;
}

static void advance_new_programs(void *programs)
{
    new_programs_advance(programs);
}

static void poll_new_programs(void *programs, int64_t now_ns)
{
    (void)now_ns;
    new_programs_advance(programs);
}

static void check_new_programs(void *programs, bool is_last)
{
    (void)is_last;
    new_programs_keep_up(programs);
}

static bool is_catching(void *programs, pid_t tid)
{
    return exec_catcher_is_tracing(&((struct new_programs *)programs)->catcher, tid);
}

static void finish_new_programs(void *programs)
{
    new_programs_finish(programs);
}

static const struct source_type new_programs = {
    .start = start_new_programs,
    .drain = holds_any,
    .tick = poll_new_programs,
    .upkeep = check_new_programs,
    .attend_to_stops = advance_new_programs,
    .is_tracing = is_catching,
    .finish = finish_new_programs,
};

static struct error *start_late_hooks(struct recorder *recorder, void **state)
{
    *state = recorder->hooks.collector ? &recorder->hooks : NULL;
    return NULL;
}

static void attach_to_new_programs(void *hooks, int64_t now_ns)
{
    (void)now_ns;
    attached_hooks_advance(hooks);
}

static bool has_urgent_hooks(void *state)
{
    const struct attached_hooks *hooks = state;
    return hooks->has_unsettled || hooks->has_foreign_pids;
}

static const struct source_type late_hooks = {
    .start = start_late_hooks, .drain = has_urgent_hooks, .tick = attach_to_new_programs};

static struct error *start_runtimes(struct recorder *recorder, void **state)
{
    *state = &recorder->collector;
    return NULL;
}

static void poll_runtimes(void *collector)
{
    runtimes_poll(((struct collector *)collector)->runtimes);
}

static void sweep_runtimes(void *collector, bool is_last)
{
    (void)is_last;
    runtimes_forget_ended(((struct collector *)collector)->runtimes);
}

static void explain_runtimes(void *state, bool is_last)
{
    (void)is_last;
    struct collector *collector = state;
    AUTO_FREE char *notice = runtimes_take_notice(collector->runtimes);
    if (notice)
        collector_notice_about(collector, AFFECTS_NAMES, notice);
}

static const struct source_type runtimes = {.start = start_runtimes,
                                            .begin_round = poll_runtimes,
                                            .upkeep = sweep_runtimes,
                                            .flush = explain_runtimes};

/* Sources of samples go before the events, whose drain labels the round's samples with spans. */
const struct source_type *const recorder_sources[] = {
    &cgroup_joiners, &runtimes, &perf,    &preloaded,    &resident,   &waits,       &go,
    &ptrace_sampler, &events,   &metrics, &new_programs, &late_hooks, &process_log, NULL};
