#include <errno.h>
#include <inttypes.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/quantity.h"
#include "capture/recorder.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "profile/units.h"

enum {
    DEFAULT_HZ = 1000,
    MAX_HZ = 20000,
    DEFAULT_HEAP_PERIOD = 512 << 10,
    DEFAULT_EVENT_RING = 16 << 20,
    SMALLEST_EVENT_RING = 256 << 10,
    LARGEST_EVENT_RING = 1 << 30,
    SIGNAL_STATUS_BASE = 128
};

static struct error *set_rate(const struct option *option, void *field, const char *value)
{
    (void)option;
    int64_t hertz = 0;
    if (strcmp(value, "off") != 0)
        TRY(parse_integer(value, 1, MAX_HZ, &hertz));
    *(int64_t *)field = hertz ? SECOND / hertz : 0;
    return NULL;
}

static struct error *set_heap_period(const struct option *option, void *field, const char *value)
{
    (void)option;
    if (strcmp(value, "true") != 0 && strcmp(value, "off") != 0)
        return parse_size(value, field);
    *(uint64_t *)field = strcmp(value, "off") == 0 ? 0 : DEFAULT_HEAP_PERIOD;
    return NULL;
}

static struct error *set_ring_size(const struct option *option, void *field, const char *value)
{
    (void)option;
    uint64_t *size = field;
    *size = 0;
    if (strcmp(value, "off") == 0)
        return NULL;
    TRY(parse_size(value, size));
    if (*size < SMALLEST_EVENT_RING || *size > LARGEST_EVENT_RING || *size & (*size - 1))
        return error_new("it must be a power of two from 256k to 1g, or off");
    return NULL;
}

static struct error *set_pid(const struct option *option, void *field, const char *value)
{
    (void)option;
    int64_t pid;
    TRY(parse_integer(value, 1, INT32_MAX, &pid));
    *(pid_t *)field = (pid_t)pid;
    return NULL;
}

static struct error *set_time_limit(const struct option *option, void *field, const char *value)
{
    TRY(set_duration(option, field, value));
    return *(int64_t *)field ? NULL : error_new("it must be longer than zero");
}

#define FIELD(name) offsetof(struct record_options, name)

static const struct option record_options[] = {
    {"o", "FILE", set_text, FIELD(output), "write to FILE (default: recording.dwell)", NULL},
    {"output", "FILE", set_text, FIELD(output), NULL, NULL},
    {"p", "PID", set_pid, FIELD(pid), "record a running process; needs perf events", NULL},
    {"pid", "PID", set_pid, FIELD(pid), NULL, NULL},
    {"cpu", "HZ|off", set_rate, FIELD(cpu_period_ns),
     "samples for each second of CPU time (default: 1000)", NULL},
    {"heap", "[BYTES]", set_heap_period, FIELD(heap_period),
     "also sample allocations, every 512k on average; 1 is exact", NULL},
    {"sampler", "KIND", set_choice, FIELD(sampler),
     "perf, timer, or auto: perf where it is allowed (default)",
     (const char *const[]){"auto", "perf", "timer", NULL}},
    {"duration", "TIME", set_time_limit, FIELD(duration_ns),
     "stop recording after TIME, such as 30s; the program runs on", NULL},
    {"order", "KIND", set_choice, FIELD(order),
     "of events: causal (default), or total, from one counter",
     (const char *const[]){"causal", "total", NULL}},
    {"clock", "KIND", set_choice, FIELD(clock),
     "of events: auto (default), or monotonic, through libc",
     (const char *const[]){"auto", "monotonic", NULL}},
    {"on-full", "WHAT", set_choice, FIELD(on_full),
     "when a thread's ring is full: drop and count (default), or wait",
     (const char *const[]){"drop", "wait", NULL}},
    {"event-ring", "BYTES|off", set_ring_size, FIELD(event_ring_size),
     "the size of that ring (default: 16m); off records no events", NULL},
    {0},
};

static int print_help(const struct option_table *tables)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_string(
        &text, "Usage: dwell record [OPTIONS] -- COMMAND...\n"
               "       dwell record [OPTIONS] -p PID\n\n"
               "Records where a program's CPU time and memory go, and the spans that it marks\n"
               "with <dwell.h>, in all its threads and the processes that it starts. Ctrl-C\n"
               "ends the recording.\n");
    options_describe(tables, "--", &text);
    buffer_add_string(
        &text, "\nThe exit status is the program's, or 125 if dwell fails, 126 if the program\n"
               "cannot be run, 127 if it is not found.\n\n"
               "Examples:\n"
               "  dwell record -- sqlite3 :memory: '.read query.sql'\n"
               "  dwell record -o build.dwell --cpu=250 -- make -j8\n"
               "  dwell record --heap -- ./server\n"
               "  dwell record -p \"$(pidof redis-server)\" --duration 30s\n");
    return fail_with(EXIT_RECORDER_FAILED, write_output(NULL, buffer_text(&text)));
}

static void draw_progress(const struct recorder *recorder)
{
    const struct collector *collector = &recorder->collector;
    AUTO_FREE char *note =
        format_string("dwell: recording, %" PRId64 "s, %" PRId64 " samples, %s",
                      (monotonic_ns() - collector->start_ns) / SECOND, collector->totals.sampled,
                      format_value((int64_t)recorder->writer.size, "bytes", "auto").text);
    show_progress(note);
}

static struct figure format_time(int64_t nanoseconds)
{
    return format_value(nanoseconds, "ns", "auto");
}

static void summarize_cpu(const struct collector *collector)
{
    const struct capture_totals *totals = &collector->totals;
    int64_t period = collector->cpu_period_ns;
    int64_t all = totals->sampled + totals->lost + totals->kernel_unsampled + totals->unsampled;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s of CPU time: %" PRId64 " samples (%s)", format_time(all * period).text,
                  totals->sampled, collector->sampler);
    const struct {
        int64_t periods;
        const char *what;
    } gaps[] = {
        {totals->truncated, "with truncated stacks"},
        {totals->kernel_unsampled, "in the kernel, without stacks"},
        {totals->lost, "lost"},
        {totals->unsampled, "not sampled"},
    };
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        if (gaps[i].periods)
            buffer_printf(&line, "; %s %s", format_time(gaps[i].periods * period).text,
                          gaps[i].what);
    say("%s", buffer_string(&line));
}

static void summarize(const struct recorder *recorder)
{
    const char *output = recorder->options->output;
    uint64_t processes = recorder->collector.totals.processes;
    say("recorded %s of %" PRIu64 " process%s in %s (%s)", format_time(recorder->duration_ns).text,
        processes, processes == 1 ? "" : "es", output,
        format_value((int64_t)recorder->writer.size, "bytes", "auto").text);
    if (recorder->collector.cpu_period_ns)
        summarize_cpu(&recorder->collector);
    AUTO_BUFFER struct buffer file = {0};
    buffer_add_string(&file, *output == '-' ? "./" : "");
    escape_shell_word(&file, output);
    uint64_t heap_samples = recorder->collector.totals.heap_samples;
    if (heap_samples)
        say("%" PRIu64 " heap samples: dwell top -alloc_space %s, or -inuse_space [-at=peak]",
            heap_samples, buffer_string(&file));
    const struct event_context *events = &recorder->events.context;
    if (events->events)
        say("%" PRIu64 " events: dwell events %s", events->events, buffer_string(&file));
    if (events->lost)
        say("%" PRIu64 " events were lost; --on-full=wait or a larger --event-ring keeps them",
            events->lost);
    if (recorder->collector.cpu_period_ns || !events->events)
        say("next: dwell top %s", buffer_string(&file));
}

static int record(const struct record_options *options)
{
    static const struct recorder_listener listener = {say_line, draw_progress};
    CLEANUP(recorder_deinit) struct recorder recorder;
    struct error *error = recorder_start(&recorder, options, &listener);
    if (!error)
        error = recorder_run(&recorder);
    say_warnings(&recorder.collector.warnings);
    if (!error)
        summarize(&recorder);
    int failure = fail_with(EXIT_RECORDER_FAILED, error);
    if (recorder.program_is_running) {
        say("the recording has ended; waiting for the program, which runs on unobserved");
        recorder_await_program(&recorder);
    }
    if (recorder.exec_failure)
        return recorder.exec_failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (failure)
        return failure;
    int status = recorder.program_status;
    return WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int command_record(char **arguments)
{
    struct record_options options = {.output = "recording.dwell",
                                     .cpu_period_ns = SECOND / DEFAULT_HZ,
                                     .event_ring_size = DEFAULT_EVENT_RING};
    const struct option_table tables[] = {{"Options", record_options, &options}, {0}};
    AUTO_COMMAND_LINE struct command_line line = {0};
    struct error *error = options_parse(tables, arguments, true, &line);
    if (!error && line.wants_help)
        return print_help(tables);
    if (!error && !line.operands.count == !options.pid)
        error = error_new(options.pid ? "give either a command or -p, not both"
                                      : "give a command to run, or -p PID");
    if (!error && options.pid && options.heap_period)
        error = error_new("--heap cannot attach to a running process; start it with `dwell record "
                          "--heap -- COMMAND`");
    if (!error && (!*options.output || strcmp(options.output, "-") == 0))
        error = error_new("-o needs the name of a file: standard output is the program's");
    if (error)
        return fail_usage(EXIT_RECORDER_FAILED, "record", error);
    options.command = line.operands.count ? line.operands.items : NULL;
    return record(&options);
}
