#include "cli/record_options.h"

#include "base/clock.h"
#include "base/quantity.h"

enum {
    UNCHOSEN = -1,
    DEFAULT_HZ = 1000,
    MAX_HZ = 20000,
    DEFAULT_HEAP_PERIOD = 512 << 10,
    DEFAULT_EVENT_RING = 16 << 20,
    SMALLEST_EVENT_RING = 256 << 10,
    LARGEST_EVENT_RING = 1 << 30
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

static struct error *set_metrics_period(const struct option *option, void *field, const char *value)
{
    (void)option;
    int64_t *period_ns = field;
    *period_ns = 0;
    if (strcmp(value, "off") == 0)
        return NULL;
    if (value[0] != '-')
        TRY(parse_duration(value, period_ns));
    return *period_ns < SECOND
               ? error_new("the period must be at least 1s, and %s was given", value)
               : NULL;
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

static struct error *set_depth(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, 1, MAX_CALL_DEPTH, field);
}

static struct error *set_pattern(const struct option *option, void *field, const char *value)
{
    AUTO_REGEX struct regex *pattern = NULL;
    TRY(regex_create(value, &pattern));
    return pattern ? set_text(option, field, value) : error_new("the pattern is empty");
}

/* For an int field that is UNCHOSEN until then. */
static struct error *set_yes_or_no(const struct option *option, void *field, const char *value)
{
    bool is_on;
    TRY(set_flag(option, &is_on, value));
    *(int *)field = is_on;
    return NULL;
}

#define FIELD(name) offsetof(struct record_request, options.name)

const struct option record_options[] = {
    {"o", "FILE", set_text, FIELD(output), "write the recording to FILE", NULL},
    {"output", "FILE", set_text, FIELD(output), NULL, NULL},
    {"p", "PID", set_pid, FIELD(pid), "attach to a running process; its samples need perf events",
     NULL},
    {"pid", "PID", set_pid, FIELD(pid), NULL, NULL},
    {"cpu", "HZ|off", set_rate, FIELD(cpu_period_ns),
     "samples for each second of CPU time (`record`: 1000)", NULL},
    {"heap", "[BYTES]", set_heap_period, FIELD(heap_period),
     "also sample allocations, every 512k on average; 1 is exact", NULL},
    {"metrics", "PERIOD|off", set_metrics_period, FIELD(metrics_period_ns),
     "how often to take metrics; at least 1s (`record`: 1s)", NULL},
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
     "a full ring: drop and count, or wait (default for a command's calls)",
     (const char *const[]){"drop", "wait", NULL}},
    {"event-ring", "BYTES|off", set_ring_size, FIELD(event_ring_size),
     "the size of that ring (default: 16m); off records no events", NULL},
    {0},
};

const struct option root_option[] = {
    {"trace", "REGEX", set_pattern, FIELD(calls.roots),
     "record the calls of the functions that match"},
    {0},
};

const struct option call_options[] = {
    {"follow-calls", "N", set_depth, FIELD(calls.max_depth),
     "show the calls below a match too, to depth N (default: 1)"},
    {"inside", "REGEX", set_pattern, FIELD(calls.inside),
     "follow the insides of these system libraries"},
    {"skip-library", "REGEX", set_pattern, FIELD(calls.skipped_libraries),
     "hook nothing in these libraries"},
    {"exclude", "REGEX", set_pattern, FIELD(calls.excluded), "do not hook these functions"},
    {"follow-goroutines", NULL, set_flag, FIELD(calls.follows_goroutines),
     "a goroutine that is started inside a match is part of it"},
    {"values", NULL, set_yes_or_no, offsetof(struct record_request, takes_values),
     "capture arguments and results (default: only live)"},
    {"stack", "N", set_depth, FIELD(calls.callers), "show N callers of each outermost root"},
    {"unhooked", NULL, set_flag, offsetof(struct record_request, lists_unhooked),
     "list what could not be hooked, and why"},
    {0},
};

struct record_request record_request_defaults(bool takes_samples)
{
    return (struct record_request){
        .options = {.cpu_period_ns = takes_samples ? SECOND / DEFAULT_HZ : 0,
                    .metrics_period_ns = takes_samples ? SECOND : 0,
                    .event_ring_size = DEFAULT_EVENT_RING,
                    .on_full = UNCHOSEN},
        .takes_values = UNCHOSEN,
    };
}

static struct error *complete_calls(struct record_request *request)
{
    struct record_options *options = &request->options;
    struct call_options *calls = &options->calls;
    if (!calls->roots &&
        (calls->max_depth || calls->inside || calls->skipped_libraries || calls->excluded ||
         calls->callers || calls->follows_goroutines || request->takes_values != UNCHOSEN))
        return error_new("the options for calls need --trace REGEX");
    if (!calls->roots)
        return NULL;
    if (!options->event_ring_size)
        return error_new("calls are events, and --event-ring=off records none");
    calls->max_depth = GREATER(calls->max_depth, 1);
    calls->takes_values =
        request->takes_values == UNCHOSEN ? request->is_live : request->takes_values;
    return NULL;
}

struct error *record_request_complete(struct record_request *request, char *const *command)
{
    struct record_options *options = &request->options;
    options->command = *command ? command : NULL;
    if (!options->command == !options->pid)
        return error_new(options->pid ? "give either a command or -p, not both"
                                      : "give a command to run, or -p PID");
    if (options->pid && options->heap_period)
        return error_new("--heap cannot attach to a running process; start it with `dwell record "
                         "--heap -- COMMAND`");
    if (options->output && (!*options->output || strcmp(options->output, "-") == 0))
        return error_new("-o needs the name of a file: standard output is the program's");
    /* A process that was running already may be serving users, who must not wait for dwell. */
    if (options->on_full == UNCHOSEN)
        options->on_full = options->calls.roots && options->command ? ON_FULL_WAIT : ON_FULL_DROP;
    return complete_calls(request);
}
