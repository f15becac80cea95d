#include "cli/record_run.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "cli/back_ends.h"
#include "cli/messages.h"
#include "cli/rule_summary.h"
#include "profile/units.h"

enum {
    SIGNAL_STATUS_BASE = 128,
    NAMED_WAIT_KINDS = 4,
    MANY_PROCESSES = 9,
};

static void draw_progress(const struct recorder *recorder)
{
    back_ends_say_notices(recorder->listener->context);
    const struct collector *collector = &recorder->collector;
    AUTO_FREE char *note =
        format_string("dwell: recording, %" PRId64 "s, %" PRId64 " samples, %s",
                      (monotonic_ns() - collector->start_ns) / SECOND,
                      collector->cpu ? sample_stream_total(collector->cpu) : 0,
                      format_value((int64_t)recorder->writer.size, "bytes", "auto").text);
    show_progress(note);
}

static struct figure format_time(int64_t nanoseconds)
{
    return format_value(nanoseconds, "ns", "auto");
}

static void explain_truncation(const struct sample_stream *stream)
{
    enum truncation commonest = STACK_IS_WHOLE + 1;
    for (enum truncation cause = commonest; cause < TRUNCATIONS; cause++)
        commonest = stream->weights[cause] > stream->weights[commonest] ? cause : commonest;
    const struct truncation_text *text = &truncation_texts[commonest];
    bool has_remedy = text->remedy && !strstr(text->remedy, stream->sampler);
    say("%s are truncated as %s%s%s", format_time(stream->weights[commonest] * stream->period).text,
        text->reason, has_remedy ? "; " : "", has_remedy ? text->remedy : "");
}

static void summarize_cpu(const struct collector *collector)
{
    const struct capture_totals *totals = &collector->totals;
    const struct sample_stream *cpu = collector->cpu;
    int64_t period = cpu->period;
    int64_t sampled = sample_stream_total(cpu);
    int64_t all = sampled + totals->lost + totals->kernel_unsampled + totals->unsampled;
    int64_t truncated = sampled - cpu->weights[STACK_IS_WHOLE];
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s of CPU time: %" PRId64 " samples (%s)", format_time(all * period).text,
                  sampled, cpu->sampler);
    const struct {
        int64_t periods;
        const char *what;
    } gaps[] = {
        {truncated, "with truncated stacks"},
        {totals->kernel_unsampled, "in the kernel, without stacks"},
        {totals->lost, "lost"},
        {totals->unsampled, "not sampled"},
    };
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        if (gaps[i].periods)
            buffer_printf(&line, "; %s %s", format_time(gaps[i].periods * period).text,
                          gaps[i].what);
    say("%s", buffer_string(&line));
    if (truncated)
        explain_truncation(cpu);
}

/* Returns whether waiting is where the time went. */
static bool summarize_waits(const struct recorder *recorder)
{
    const struct wait_log *log = &recorder->waits.watch.log;
    const struct wait_totals *totals = &log->totals;
    int64_t left[WAIT_KINDS], waited_ns = 0;
    for (size_t kind = 0; kind < WAIT_KINDS; kind++)
        waited_ns += left[kind] = totals->by_kind[kind];
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "threads ran for %s and %swaited for %s", format_time(log->ran_ns).text,
                  recorder->go.census ? "goroutines " : "", format_time(waited_ns).text);
    for (int named = 0; named < NAMED_WAIT_KINDS; named++) {
        size_t most = 0;
        for (size_t kind = 0; kind < WAIT_KINDS; kind++)
            most = left[kind] > left[most] ? kind : most;
        if (left[most] <= waited_ns / 1000)
            break;
        buffer_printf(&line, "%s%s %s", named ? ", " : ": ", wait_kind_names[most],
                      format_time(left[most]).text);
        left[most] = 0;
    }
    if (totals->without_stack > waited_ns / 20)
        buffer_printf(&line, "; %s without stacks", format_time(totals->without_stack).text);
    say("%s", buffer_string(&line));
    /* Threads that may just be idle count only if the program hardly ran at all. */
    return waited_ns - totals->for_work > log->ran_ns ||
           (waited_ns > log->ran_ns && log->ran_ns < recorder->duration_ns / 2);
}

static void summarize_losses(const struct recorder *recorder)
{
    uint64_t lost = recorder->events.context.lost;
    const struct ring_reader *shared = recorder->calls.session;
    uint64_t dropped_calls = shared ? shared->session->calls.dropped_calls : 0;
    if (dropped_calls)
        say("%" PRIu64 " call(s) were dropped", dropped_calls);
    if (lost)
        say("%" PRIu64 " events were lost; %s", lost,
            recorder->options->on_full == ON_FULL_DROP
                ? "--on-full=wait or a larger --event-ring keeps them"
                : "a thread had no ring, or was waiting when the recording ended");
}

static void summarize(const struct recorder *recorder)
{
    const struct continuous_options *continuous = &recorder->options->continuous;
    const char *output =
        recorder->keeper.files ? continuous->folder.path : recorder->options->output;
    uint64_t processes = recorder->collector.totals.processes;
    AUTO_FREE char *place =
        !output ? copy_string(continuous->last_ns ? ", and had no cause to write any" : "")
        : continuous->folder.path
            ? format_string(" in %s (%" PRIu64 " file(s) written)", output, recorder->keeper.files)
            : format_string(" in %s (%s)", output,
                            format_value((int64_t)recorder->writer.size, "bytes", "auto").text);
    say("recorded %s of %" PRIu64 " process%s%s", format_time(recorder->duration_ns).text,
        processes, processes == 1 ? "" : "es", place);
    if (recorder->collector.cpu)
        summarize_cpu(&recorder->collector);
    bool mostly_waited = recorder->waits.watch.log.stream && summarize_waits(recorder);
    summarize_losses(recorder);
    if (!output)
        return;
    AUTO_BUFFER struct buffer file = {0};
    buffer_add_string(&file, *output == '-' ? "./" : "");
    escape_shell_word(&file, output);
    uint64_t heap_samples = recorder->collector.totals.heap_samples;
    if (heap_samples)
        say("%" PRIu64 " heap samples: dwell top -alloc_space %s, or -inuse_space [-at=peak]",
            heap_samples, buffer_string(&file));
    vector_each (stream, &recorder->perf.converter.streams)
        say("%" PRId64 " samples of %s: dwell top -sample_index=%s %s",
            sample_stream_total(*stream), (*stream)->type.name, (*stream)->type.name,
            buffer_string(&file));
    if (processes > MANY_PROCESSES)
        say("to see which process took the time: dwell processes %s", buffer_string(&file));
    const struct event_context *events = &recorder->events.context;
    if (events->requests.request_count)
        say("%" PRIu64 " requests, with %" PRIu64 " spans: dwell requests %s, or dwell why %s",
            events->requests.request_count, events->requests.span_count, buffer_string(&file),
            buffer_string(&file));
    if (events->events && (events->keeps_calls || !events->requests.request_count))
        say("%" PRIu64 " events: dwell %s %s", events->events,
            recorder->options->calls.roots ? "calls" : "events", buffer_string(&file));
    if (recorder->options->calls.roots && !events->events)
        say("no root was called");
    if (mostly_waited)
        say("most of the time was spent waiting: dwell top -wait %s, or dwell waits %s",
            buffer_string(&file), buffer_string(&file));
    if (recorder->collector.cpu || !(events->events || recorder->options->calls.roots))
        say("next: dwell top %s", buffer_string(&file));
}

static void summarize_hooks(const struct call_source *calls, bool lists_unhooked)
{
    const struct planner *planner = &calls->planner;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "hooked %zu function(s), %" PRIu64 " of them roots, in %s",
                  planner->sites.count, planner->hooked_roots,
                  format_time(calls->planning_ns).text);
    if (planner->unhooked.count)
        buffer_printf(&line, "; %zu could not be hooked, %" PRIu64 " of them in system libraries%s",
                      planner->unhooked.count, planner->unhooked_in_system,
                      lists_unhooked ? ":" : " (--unhooked lists them)");
    say("%s", buffer_string(&line));
    vector_each (function, &planner->unhooked)
        if (lists_unhooked)
            say("  %s (%s): %s", function->name, path_base(function->module), function->reason);
}

struct live_printer {
    struct chunk_feed feed;
    struct call_lines *lines;
    uint64_t calls;
    atomic_bool is_done;
};

/* As after `| head`. A write would fail too, but there may be nothing to write for a long time. */
static bool reader_has_gone(void)
{
    struct pollfd output = {.fd = STDERR_FILENO};
    return poll(&output, 1, 0) > 0;
}

static bool take_chunk(void *context, struct chunk *chunk)
{
    struct live_printer *printer = context;
    return !printer->lines->output->error && !reader_has_gone() &&
           chunk_feed_take(&printer->feed, chunk);
}

static void *print_live(void *context)
{
    struct live_printer *printer = context;
    struct trace_visitor visitor = call_lines_visitor(printer->lines);
    messages_flush(); /* "attached to process" comes first */
    printer->calls = trace_follow((struct chunk_source){take_chunk, printer}, &visitor);
    chunk_feed_abandon(&printer->feed);
    output_flush(printer->lines->output);
    printer->is_done = true;
    return NULL;
}

static bool printer_is_done(void *printer)
{
    return ((struct live_printer *)printer)->is_done;
}

static bool all_is_said(void *unused)
{
    (void)unused;
    return messages_are_written();
}

static struct error *run_with_printer(struct recorder *recorder, struct live_printer *printer)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, print_live, printer)))
        return error_from_errno("cannot start a thread");
    struct error *error = recorder_run(recorder);
    chunk_feed_close(&printer->feed);
    recorder_await_output(recorder, printer_is_done, printer);
    pthread_join(thread, NULL);
    summarize_losses(recorder);
    if (!error && !reader_has_gone())
        error = TAKE(printer->lines->output->error);
    if (!error && !printer->calls)
        say("no root was called");
    return error;
}

/* Prints and empties them. Both of the recorder's threads may have come upon the same thing. */
static void say_notices(struct collector *collector)
{
    struct notice_set *notices = &collector->notices;
    vector_each (line, &collector->warnings.lines)
        notice_set_add(notices, *line, AFFECTS_NAMES);
    vector_each (notice, &notices->kept)
        say("warning: %s", string_table_get(&notices->texts, notice->text));
    if (notices->overflow_scope)
        say("warning: the recording has many more warnings (see `dwell check`)");
    notice_set_deinit(notices);
}

int run_recording(const struct record_request *request, struct call_lines *live)
{
    struct live_printer printer = {.lines = live};
    chunk_feed_init(&printer.feed);
    CLEANUP(back_ends_deinit) struct back_ends back_ends;
    struct error *error = back_ends_init(&back_ends, request);
    if (error)
        return fail_with(EXIT_RECORDER_FAILED, error);
    const struct recorder_listener listener = {.say = say_line,
                                               .progress = live ? NULL : draw_progress,
                                               .feed = live ? &printer.feed : NULL,
                                               .on_chunk = back_ends_add_chunk,
                                               .context = &back_ends};
    CLEANUP(recorder_deinit) struct recorder recorder;
    /* A command is forked with no thread about, and follows what is said before it starts. */
    if (!request->options.command)
        messages_write_in_background();
    error = recorder_start(&recorder, &request->options, &listener);
    messages_write_in_background();
    if (!error)
        error = back_ends_start(&back_ends, recorder.collector.start_ns);
    back_ends_say_notices(&back_ends);
    if (!error)
        error = live ? run_with_printer(&recorder, &printer) : recorder_run(&recorder);
    back_ends_finish(&back_ends);
    say_notices(&recorder.collector);
    if (!error && request->options.calls.roots)
        summarize_hooks(&recorder.calls, request->lists_unhooked);
    if (!error && request->options.calls.rules.rules.count)
        summarize_rules(&recorder);
    if (!error && !live)
        summarize(&recorder);
    int failure = fail_with(EXIT_RECORDER_FAILED, error);
    if (recorder.program_is_running) {
        say("the recording has ended; waiting for the program, which runs on unobserved");
        recorder_await_program(&recorder);
    }
    recorder_await_output(&recorder, all_is_said, NULL);
    if (recorder.exec_failure)
        return recorder.exec_failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (failure)
        return failure;
    int status = recorder.program_status;
    return WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
