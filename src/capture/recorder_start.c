#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/attaching.h"
#include "capture/call_start.h"
#include "capture/names/kernel_frames.h"
#include "capture/probes.h"
#include "capture/processes/proc_files.h"
#include "capture/recorder.h"
#include "capture/samplers.h"
#include "capture/session/heap_notices.h"
#include "capture/session/old_libdwell.h"
#include "capture/source_table.h"

enum {
    KEPT_HEAP_SIZE = 8 << 20
};

static char *describe_command(const struct record_options *options)
{
    AUTO_BUFFER struct buffer words = {0};
    for (char *const *word = options->command; word && *word; word++)
        buffer_add(&words, *word, strlen(*word) + 1);
    if (options->targets.pids.count)
        proc_read_command((pid_t)*options->targets.pids.items, &words);
    else if (options->targets.cgroup)
        buffer_printf(&words, "--cgroup=%s", options->targets.cgroup);
    buffer_string(&words); /* ends the last word, if nothing has */
    return command_line_of(buffer_text(&words));
}

/* Each binary and each perf event takes a descriptor. The program keeps the limit that it had. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static struct error *open_session(struct recorder *recorder)
{
    if (recorder->preload.reader.session)
        return NULL;
    const struct record_options *options = recorder->options;
    struct event_settings events = {
        .ring_size = options->event_ring_size,
        .uses_ticks = options->clock == CLOCK_CHOICE_AUTO && event_clock_trusts_ticks(),
        .has_total_order = options->order == ORDER_TOTAL,
        .waits_when_full = options->on_full == ON_FULL_WAIT,
    };
    struct call_settings calls = {
        .max_depth = (uint32_t)options->calls.max_depth,
        .takes_callers = options->calls.callers > 0,
        .is_sampled = options->cpu_period_ns || options->heap_period,
        .mirrors_stack = options->cpu_period_ns > 0,
    };
    TRY(ring_reader_init(&recorder->preload.reader, events, calls));
    recorder->preload.reader.session->takes_metrics = options->metrics_period_ns;
    recorder->preload.reader.session->heap_period = options->heap_period;
    if (events.ring_size)
        event_source_init(&recorder->events, &recorder->preload.reader, &recorder->collector);
    recorder->events.is_live = recorder->listener->feed != NULL;
    recorder->events.feed = recorder->listener->feed ?: &recorder->outbox.feed;
    recorder->events.context.calls = &recorder->calls;
    recorder->events.context.follows_rules = options->calls.rules.rules.count;
    recorder->events.context.keeps_calls = options->calls.roots;
    recorder->events.context.is_cut = options->continuous.period_ns;
    recorder->events.context.slow_ns = options->continuous.slow_ns;
    if (call_options_hook(&options->calls) || options->heap_period) {
        recorder->calls.session = &recorder->preload.reader;
        recorder->preload.calls = &recorder->calls;
    }
    return NULL;
}

static struct error *hold_program(struct recorder *recorder, bool with_timer)
{
    const struct record_options *options = recorder->options;
    AUTO_FREE char *preload = NULL;
    AUTO_FREE char *session = NULL;
    bool with_heap = options->heap_period;
    recorder->preload.refusals.costs_calls = call_options_hook(&options->calls);
    recorder->preload.refusals.costs_cpu_samples =
        with_timer && !recorder->ptrace.sampling.collector;
    if (with_timer || with_heap || call_options_hook(&options->calls)) {
        TRY(open_session(recorder));
        recorder->preload.reader.session->timer_period_ns = with_timer ? options->cpu_period_ns : 0;
        recorder->preload.reader.session->calls.settings.mirrors_stack &= !with_timer;
        TRY(preloading_variable(with_heap, call_options_hook(&options->calls), &preload));
        collector_notice_error(&recorder->collector,
                               refusals_listen(&recorder->preload.refusals,
                                               strchr(recorder->preload.reader.setting, '=') + 1));
    } else if (options->event_ring_size || options->metrics_period_ns) {
        /* Most programs have no events, and are still worth sampling. */
        collector_notice_error(&recorder->collector,
                               error_wrap(open_session(recorder), "no spans will be recorded"));
    }
    if (recorder->preload.reader.session)
        session = copy_string(recorder->preload.reader.setting);
    recorder->collector.offers_session = options->event_ring_size || options->metrics_period_ns;
    recorder->collector.preloads = preload;
    return launch_hold(&recorder->launch, options->command, (char *[]){session, preload, NULL},
                       &recorder->signals);
}

/* `perf_refusal` is why perf events are not used, if they were tried. */
static struct error *hold_with_timer(struct recorder *recorder, enum preload_obstacle obstacle,
                                     const char *perf_refusal)
{
    const char *program = recorder->options->command[0];
    const char *cause = obstacle_is_loader(obstacle) ? NULL : preloading_obstacle_text(obstacle);
    if (cause && perf_refusal) {
        AUTO_FREE char *reason = format_string(
            "cannot sample %s: it %s, so the timer sampler cannot be loaded into it, and %s",
            program, cause, perf_refusal);
        return samplers_do_without(recorder, reason) ? hold_program(recorder, false)
                                                     : error_new("%s", reason);
    }
    if (cause)
        return error_new("%s %s, so the timer sampler cannot be loaded into it; use --sampler=perf "
                         "or --sampler=ptrace",
                         program, cause);
    struct error *danger = probe_cpu_timers();
    if (danger && perf_refusal)
        return error_append(danger, ", and %s; --cpu=off records the rest", perf_refusal);
    TRY(error_append(danger, "; use --sampler=perf"));
    if (perf_refusal) {
        AUTO_FREE char *line = format_string("using the timer sampler: %s", perf_refusal);
        recorder->listener->say(line);
    }
    accounting_open_stream(&recorder->collector, "timer", recorder->options->cpu_period_ns);
    recorder->accounting.kernel_is_sampled = true;
    /* For the static and Go programs that it may start. */
    if (recorder->options->sampler == SAMPLER_AUTO && !obstacle)
        error_free(ptrace_source_init(&recorder->ptrace, &recorder->collector,
                                      recorder->options->ptrace_period_ns, true));
    return hold_program(recorder, true);
}

static void explain_change_to_perf(struct recorder *recorder, enum preload_obstacle obstacle)
{
    AUTO_FREE char *notice = format_string(
        "%s %s, so the timer sampler cannot be loaded into it; perf events are used instead",
        path_base(recorder->options->command[0]), preloading_obstacle_text(obstacle));
    collector_notice(&recorder->collector, notice);
}

static bool is_for_ptrace(enum preload_obstacle obstacle)
{
    return obstacle != OBSTACLE_32_BIT && obstacle != OBSTACLE_FOREIGN &&
           obstacle != OBSTACLE_PRIVILEGED;
}

static struct error *hold_with_ptrace(struct recorder *recorder, enum preload_obstacle obstacle)
{
    struct error *refusal = is_for_ptrace(obstacle)
                                ? samplers_use_ptrace(recorder, NULL)
                                : error_new("it %s", preloading_obstacle_text(obstacle));
    TRY(error_wrap(refusal, "cannot sample %s with ptrace", recorder->options->command[0]));
    return hold_program(recorder, false);
}

static struct error *hold_without_perf(struct recorder *recorder, enum preload_obstacle obstacle,
                                       const char *perf_refusal)
{
    bool needs_ptrace = obstacle || has_failed(probe_cpu_timers());
    if (needs_ptrace && is_for_ptrace(obstacle) &&
        !has_failed(samplers_use_ptrace(recorder, perf_refusal)))
        return hold_program(recorder, false);
    return hold_with_timer(recorder, obstacle, perf_refusal);
}

static struct error *hold_with_sampler(struct recorder *recorder, enum preload_obstacle obstacle)
{
    const struct record_options *options = recorder->options;
    if (!options->cpu_period_ns && !options->counted.count)
        return hold_program(recorder, false);
    if (options->sampler == SAMPLER_PTRACE)
        return hold_with_ptrace(recorder, obstacle);
    if (options->sampler == SAMPLER_TIMER && !obstacle_is_loader(obstacle))
        return hold_with_timer(recorder, obstacle, NULL);

    TRY(hold_program(recorder, false));
    struct error *refusal = perf_events_open_for_exec(&recorder->perf.events, recorder->launch.pid,
                                                      perf_cpu_attributes(options->cpu_period_ns));
    if (!refusal) {
        samplers_use_perf(recorder);
        if (options->sampler == SAMPLER_TIMER)
            explain_change_to_perf(recorder, obstacle);
        return NULL;
    }
    perf_events_deinit(&recorder->perf.events);
    launch_abandon(&recorder->launch);
    if (options->sampler == SAMPLER_PERF)
        return options->counted.count
                   ? refusal
                   : error_append(refusal, "; or use --sampler=timer or --sampler=ptrace");
    struct error *error = hold_without_perf(recorder, obstacle, refusal->message);
    error_free(refusal);
    return error;
}

/* What the command itself will lack. The gate tells of the rest, and of its descendants. */
static void explain_obstacle(struct recorder *recorder, enum preload_obstacle obstacle)
{
    const char *program = recorder->options->command[0];
    CLEANUP(elf_file_deinit) struct elf_file file;
    if (preloading_open_program(&file, program))
        old_libdwell_check(&recorder->collector, &file, program);
    if (obstacle == OBSTACLE_32_BIT)
        refusals_explain(&recorder->preload.refusals, 0, program,
                         preloading_obstacle_text(obstacle));
    else if (obstacle && recorder->options->heap_period)
        heap_explain_obstacle(&recorder->preload.refusals, program, obstacle);
}

/* When the program closes its end of a pipe, the other end must notice. */
static void let_go_of_standard_streams(void)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
}

/* Where that is denied, Go's sampling is switched on a moment later, with a notice. */
static bool catch_go_for_heap(const struct recorder *recorder, enum preload_obstacle obstacle,
                              bool is_caught)
{
    const struct record_options *options = recorder->options;
    if (!options->heap_period || (obstacle && obstacle != OBSTACLE_STATIC_GO) ||
        !preloading_is_go(options->command[0]))
        return false;
    struct error *denial = is_caught ? NULL : tracee_catch_exec(recorder->launch.pid);
    is_caught = !denial;
    error_free(denial);
    return is_caught;
}

static void switch_go_heap_on(struct recorder *recorder)
{
    CLEANUP(address_space_deinit) struct address_space code = {0};
    go_source_await_layout(&recorder->go, recorder->collector.root, &code);
    go_source_prepare(&recorder->go, recorder->collector.root, &code);
}

static void watch_for_new_programs(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    if (!call_options_hook(&options->calls) && !options->heap_period)
        return;
    recorder->new_programs = (struct new_programs){
        .collector = &recorder->collector, .calls = &recorder->calls, .go = &recorder->go};
    exec_catcher_start(&recorder->new_programs.catcher, recorder->preload.reader.session);
}

static struct error *release_program(struct recorder *recorder, enum preload_obstacle obstacle)
{
    recorder->collector.root = recorder->launch.pid;
    collector_process(&recorder->collector, recorder->launch.pid);
    founders_add(&recorder->collector.founders, recorder->launch.pid, 0);
    raise_descriptor_limit();
    ring_reader_open_doorway(&recorder->preload.reader);
    recorder->preload.unfollowed.pool = &recorder->preload.reader.pool;
    watch_for_new_programs(recorder);
    bool injects = recorder->hooks_command_at_exec;
    struct error *denial =
        injects ? calls_explain_failure(recorder, tracee_catch_exec(recorder->launch.pid)) : NULL;
    if (denial && !calls_can_do_without(recorder, obstacle))
        return denial;
    if (denial) {
        injects = false;
        calls_do_without(recorder, denial);
    }
    bool switches_heap_on = catch_go_for_heap(recorder, obstacle, injects);
    task_watch_start(&recorder->tasks);
    recorder->released_ns = monotonic_ns();
    recorder->exec_failure =
        launch_release(&recorder->launch, injects || switches_heap_on ? tracee_await_exec : NULL);
    if (recorder->exec_failure) {
        errno = recorder->exec_failure;
        return error_from_errno("cannot run %s", recorder->options->command[0]);
    }
    if (switches_heap_on)
        switch_go_heap_on(recorder);
    if (injects) {
        TRY(calls_hook_at_exec(recorder, obstacle));
    } else if (switches_heap_on) {
        CLEANUP(tracee_leave) struct tracee caught = {0};
        error_free(tracee_init_at_exec(&caught, recorder->collector.root));
    }
    recorder->program_is_running = true;
    let_go_of_standard_streams();
    return NULL;
}

static struct error *hook_targets(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    if (call_options_hook(&options->calls) || options->heap_period)
        TRY(open_session(recorder));
    else if (options->event_ring_size || options->metrics_period_ns)
        collector_notice_error(&recorder->collector,
                               error_wrap(open_session(recorder), "no spans will be recorded"));
    return recorder->preload.reader.session ? calls_hook_targets(recorder) : NULL;
}

static void submit_to_outbox(void *outbox, struct batch *batch)
{
    outbox_add_batch(outbox, batch);
}

static struct error *pass_chunk_on(void *context, const struct chunk *chunk, struct text stored)
{
    struct recorder *recorder = context;
    if (recorder->listener->on_chunk)
        recorder->listener->on_chunk(recorder->listener->context, chunk, stored);
    return piece_keeper_add(&recorder->keeper, chunk, stored);
}

static struct error *prepare_pieces(struct recorder *recorder)
{
    const struct continuous_options *options = &recorder->options->continuous;
    recorder->keeper = (struct piece_keeper){options, recorder->listener->say};
    recorder->cut_at_ns =
        options->period_ns ? recorder->collector.start_ns + options->period_ns : INT64_MAX;
    if (!options->period_ns)
        return NULL;
    recorder->writer.next_begins_piece = true;
    recorder->writer.tap = pass_chunk_on;
    recorder->writer.tap_context = recorder;
    if (recorder->options->heap_period)
        recorder->collector.live_stacks = must_calloc(1, sizeof(struct batch));
    return options->folder.path ? piece_folder_prepare(&options->folder) : NULL;
}

struct error *recorder_start(struct recorder *recorder, const struct record_options *options,
                             const struct recorder_listener *listener)
{
    *recorder = (struct recorder){
        .options = options, .listener = listener, .command_line = describe_command(options)};
    struct collector *collector = &recorder->collector;
    /* Chunks of events come and go fifty times a second, and should not fault their pages anew. */
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_SIZE / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_SIZE);
    collector_init(collector);
    preload_source_init(&recorder->preload, collector);
    go_source_init(&recorder->go, collector);
    collector->submit = submit_to_outbox;
    collector->submit_context = &recorder->outbox;
    collector->command = recorder->command_line;
    collector->heap_period = options->heap_period;
    collector->kernel = kernel_module_create();
    recorder->perf.events.counted = options->counted.items;
    recorder->perf.events.counted_count = options->counted.count;
    TRY(signals_init(&recorder->signals, options->command != NULL));
    TRY(recording_writer_init(&recorder->writer, options->output ? options->output : "/dev/null"));
    TRY(prepare_pieces(recorder));
    enum preload_obstacle obstacle =
        options->command ? preloading_obstacle(options->command[0]) : OBSTACLE_NONE;
    TRY(calls_prepare(recorder, obstacle));
    if (options->command) {
        /* A daemon becomes our child when its parent exits, so we know when all have ended. */
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        TRY(hold_with_sampler(recorder, obstacle));
        explain_obstacle(recorder, obstacle);
    } else {
        raise_descriptor_limit();
        TRY(attach_to_targets(recorder));
    }
    if (options->wait_period_ns && options->command)
        wait_source_await_exec(&recorder->waits, recorder->launch.pid,
                               !preloading_is_go(options->command[0]));
    if (collector->hears_of_execs && options->command &&
        has_failed(perf_events_open_for_exec(&recorder->tasks.events, recorder->launch.pid,
                                             perf_task_attributes())))
        perf_events_deinit(&recorder->tasks.events);

    /* An empty first chunk finds a full disk before the program runs. */
    struct batch *first = collector_take_batch(collector, collector->start_ns);
    struct error *error = recording_writer_append(&recorder->writer, &first->chunk);
    batch_destroy(first);
    TRY(error);
    TRY(spooler_start(&recorder->spooler, &recorder->writer));
    if (options->command)
        TRY(release_program(recorder, obstacle));
    else
        TRY(hook_targets(recorder));
    if (options->wait_period_ns && !options->command)
        attach_switch_events(recorder);
    if (collector->hears_of_execs && !options->command)
        attach_task_watch(recorder);
    TRY(sources_start(&recorder->sources, recorder_sources, recorder));
    recorder->stop_at_ns = options->duration_ns ? monotonic_ns() + options->duration_ns : INT64_MAX;
    return recording_writer_publish(&recorder->writer);
}

void recorder_deinit(struct recorder *recorder)
{
    launch_abandon(&recorder->launch);
    ring_reader_end(&recorder->preload.reader);
    new_programs_deinit(&recorder->new_programs);
    injector_deinit(&recorder->injector);
    attached_hooks_deinit(&recorder->hooks);
    error_free(spooler_finish(&recorder->spooler, &recorder->collector.warnings));
    sources_stop(&recorder->sources);
    /* These are set up with the program, and so even if no source came to start. */
    ptrace_source_deinit(&recorder->ptrace);
    go_source_deinit(&recorder->go);
    task_watch_deinit(&recorder->tasks);
    perf_source_deinit(&recorder->perf);
    wait_source_deinit(&recorder->waits);
    call_source_deinit(&recorder->calls);
    event_source_deinit(&recorder->events);
    preload_source_deinit(&recorder->preload);
    collector_deinit(&recorder->collector);
    piece_keeper_deinit(&recorder->keeper);
    recording_writer_deinit(&recorder->writer);
    signals_deinit(&recorder->signals);
    free(recorder->command_line);
}
