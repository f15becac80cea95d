#include "cli/record_options.h"

#include "base/clock.h"
#include "base/files_read.h"
#include "base/quantity.h"
#include "cli/target_options.h"

enum {
    UNCHOSEN = -1,
    DEFAULT_HZ = 1000,
    DEFAULT_PTRACE_HZ = 100,
    DEFAULT_WAITS_HZ = 400,
    FRUGAL_WAITS_HZ = 25,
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

/* A rate that the user gives is the ptrace sampler's too, whose own is lower. */
static struct error *set_cpu_rate(const struct option *option, void *field, const char *value)
{
    struct record_options *options = field;
    TRY(set_rate(option, &options->cpu_period_ns, value));
    options->ptrace_period_ns = options->cpu_period_ns;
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

static struct error *add_event(const struct option *option, void *field, const char *value)
{
    (void)option;
    return counted_events_add(field, value);
}

static struct error *add_rule(const struct option *option, void *field, const char *value)
{
    return rule_set_add_option(field, *(const enum rule_role *)option->data, value);
}

static struct error *add_rule_file(const struct option *option, void *field, const char *value)
{
    (void)option;
    files_read_add_source(value);
    return rule_set_add_file(field, value);
}

#define FIELD(name) offsetof(struct record_request, options.name)

const struct option record_options[] = {
    {.name = "o",
     .value_name = "FILE",
     .set = set_text,
     .offset = FIELD(output),
     .help = "write the recording to FILE"},
    {.name = "output", .value_name = "FILE", .set = set_text, .offset = FIELD(output)},
    {.name = "cpu",
     .value_name = "HZ|off",
     .set = set_cpu_rate,
     .offset = offsetof(struct record_request, options),
     .help = "samples for each second of CPU time (`record`: 1000; ptrace: 100)"},
    {.name = "waits",
     .value_name = "HZ|off",
     .set = set_rate,
     .offset = FIELD(wait_period_ns),
     .help = "looks at blocked threads, each second (`record`: 400; 40 with --cpu=100 or less)"},
    {.name = "heap",
     .value_name = "[BYTES]",
     .set = set_heap_period,
     .offset = FIELD(heap_period),
     .help = "also sample allocations, every 512k on average; 1 is exact"},
    {.name = "event",
     .value_name = "NAME[:PERIOD]",
     .set = add_event,
     .offset = FIELD(counted),
     .help = "also sample page-faults, cycles, cache-misses and so on"},
    {.name = "metrics",
     .value_name = "PERIOD|off",
     .set = set_metrics_period,
     .offset = FIELD(metrics_period_ns),
     .help = "how often to take metrics; at least 1s (`record`: 1s)"},
    {.name = "sampler",
     .value_name = "KIND",
     .set = set_choice,
     .offset = FIELD(sampler),
     .help = "perf, timer, ptrace, or auto: the first that works (default)",
     .data = (const char *const[]){"auto", "perf", "timer", "ptrace", NULL}},
    {.name = "duration",
     .value_name = "TIME",
     .set = set_time_limit,
     .offset = FIELD(duration_ns),
     .help = "stop recording after TIME, such as 30s; the program runs on"},
    {.name = "order",
     .value_name = "KIND",
     .set = set_choice,
     .offset = FIELD(order),
     .help = "of events: causal (default), or total, from one counter",
     .data = (const char *const[]){"causal", "total", NULL}},
    {.name = "clock",
     .value_name = "KIND",
     .set = set_choice,
     .offset = FIELD(clock),
     .help = "of events: auto (default), or monotonic, through libc",
     .data = (const char *const[]){"auto", "monotonic", NULL}},
    {.name = "on-full",
     .value_name = "WHAT",
     .set = set_choice,
     .offset = FIELD(on_full),
     .help = "a full ring: drop and count, or wait (default for a command's calls)",
     .data = (const char *const[]){"drop", "wait", NULL}},
    {.name = "event-ring",
     .value_name = "BYTES|off",
     .set = set_ring_size,
     .offset = FIELD(event_ring_size),
     .help = "the size of that ring (default: 16m); off records no events"},
    {0},
};

const struct option root_option[] = {
    {.name = "trace",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = FIELD(calls.roots),
     .help = "record the calls of the functions that match"},
    {0},
};

const struct option request_options[] = {
    {.name = "requests",
     .set = set_flag,
     .offset = FIELD(calls.knows_libraries),
     .help = "find the requests and spans of common servers and libraries"},
    {.name = "request",
     .value_name = "REGEX[@N]",
     .set = add_rule,
     .offset = FIELD(calls.rules),
     .help = "each outermost call is a request, named by string argument N",
     .data = &(const enum rule_role){RULE_REQUEST}},
    {.name = "span",
     .value_name = "REGEX[@N]",
     .set = add_rule,
     .offset = FIELD(calls.rules),
     .help = "each call is a span, with string argument N as a note",
     .data = &(const enum rule_role){RULE_SPAN}},
    {.name = "rules",
     .value_name = "FILE",
     .set = add_rule_file,
     .offset = FIELD(calls.rules),
     .help = "more such rules, as in docs/finding-requests.md"},
    {0},
};

const struct option call_options[] = {
    {.name = "follow-calls",
     .value_name = "N",
     .set = set_depth,
     .offset = FIELD(calls.max_depth),
     .help = "show the calls below a match too, to depth N (default: 1)"},
    {.name = "inside",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = FIELD(calls.inside),
     .help = "follow the insides of these system libraries"},
    {.name = "skip-library",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = FIELD(calls.skipped_libraries),
     .help = "hook nothing in these libraries"},
    {.name = "exclude",
     .value_name = "REGEX",
     .set = set_pattern,
     .offset = FIELD(calls.excluded),
     .help = "do not hook these functions"},
    {.name = "follow-goroutines",
     .set = set_flag,
     .offset = FIELD(calls.follows_goroutines),
     .help = "a goroutine that is started inside a match is part of it"},
    {.name = "values",
     .set = set_yes_or_no,
     .offset = offsetof(struct record_request, takes_values),
     .help = "capture arguments and results (default: only live)"},
    {.name = "stack",
     .value_name = "N",
     .set = set_depth,
     .offset = FIELD(calls.callers),
     .help = "show N callers of each outermost root"},
    {.name = "unhooked",
     .set = set_flag,
     .offset = offsetof(struct record_request, lists_unhooked),
     .help = "list what could not be hooked, and why"},
    {0},
};

struct record_request record_request_defaults(bool takes_samples)
{
    return (struct record_request){
        .options = {.targets = DEFAULT_TARGETS,
                    .cpu_period_ns = takes_samples ? SECOND / DEFAULT_HZ : 0,
                    .ptrace_period_ns = SECOND / DEFAULT_PTRACE_HZ,
                    .wait_period_ns = takes_samples ? UNCHOSEN : 0,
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
    if (calls->knows_libraries)
        rule_set_add_libraries(&calls->rules);
    calls->hooks_allocators = options->heap_period;
    bool has_rules = calls->rules.rules.count;
    if (!calls->roots &&
        (calls->max_depth || calls->inside || calls->callers || request->takes_values != UNCHOSEN ||
         (!has_rules &&
          (calls->skipped_libraries || calls->excluded || calls->follows_goroutines))))
        return error_new("the options for calls need --trace REGEX");
    if (!call_options_hook(calls))
        return NULL;
    if (has_rules && options->order == ORDER_TOTAL)
        return error_new("requests that are made from calls cannot have --order=total");
    calls->follows_goroutines |= has_rules;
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
    if (!options->command == !targets_are_given(&options->targets))
        return error_new(options->command ? "give either a command or -p or --cgroup, not both"
                                          : "give a command to run, -p PID or --cgroup PATH");
    if (options->counted.count && options->sampler > SAMPLER_PERF)
        return error_new("--event needs perf events, and so --sampler=perf");
    options->sampler = options->counted.count ? SAMPLER_PERF : options->sampler;
    TRY(targets_check(&options->targets));
    if (options->output && (!*options->output || strcmp(options->output, "-") == 0))
        return error_new("-o needs the name of a file: standard output is the program's");
    if (options->wait_period_ns == UNCHOSEN)
        options->wait_period_ns =
            SECOND / (is_frugal(options) ? FRUGAL_WAITS_HZ : DEFAULT_WAITS_HZ);
    /* A process that was running already may be serving users, who must not wait for dwell. */
    if (options->on_full == UNCHOSEN)
        options->on_full = options->calls.roots && options->command ? ON_FULL_WAIT : ON_FULL_DROP;
    return complete_calls(request);
}

void record_request_deinit(struct record_request *request)
{
    targets_deinit(&request->options.targets);
    vector_free(&request->options.counted);
    rule_set_deinit(&request->options.calls.rules);
}
