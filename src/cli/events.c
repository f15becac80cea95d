#include "base/regex.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
#include "report/event_list.h"

struct event_listing {
    const char *thread;
    const char *name;
    const char *kind;
    int64_t pid;
    int64_t from_ns;
    int64_t to_ns;

    struct regex *thread_pattern;
    struct regex *name_pattern;
    struct regex *kind_pattern;
    uint64_t tid;
    bool json;
    struct output output;
};

#define FIELD(name) offsetof(struct event_listing, name)

static const struct option options[] = {
    {.name = "thread",
     .value_name = "TID|REGEX",
     .set = set_text,
     .offset = FIELD(thread),
     .help = "only this thread, or those with such a name"},
    {.name = "tid", .value_name = "TID", .set = set_text, .offset = FIELD(thread)},
    {.name = "pid",
     .value_name = "PID",
     .set = set_integer,
     .offset = FIELD(pid),
     .help = "only this process"},
    {.name = "name",
     .value_name = "REGEX",
     .set = set_text,
     .offset = FIELD(name),
     .help = "only events with such a name, and notes on such spans"},
    {.name = "kind",
     .value_name = "REGEX",
     .set = set_text,
     .offset = FIELD(kind),
     .help = "only such kinds, as in 'note|lost'"},
    {.name = "from",
     .value_name = "TIME",
     .set = set_duration,
     .offset = FIELD(from_ns),
     .help = "only from this time on, such as 1.5s"},
    {.name = "to",
     .value_name = "TIME",
     .set = set_duration,
     .offset = FIELD(to_ns),
     .help = "only before this time"},
    {0},
};

static bool passes(struct regex *pattern, struct text subject)
{
    return !pattern || regex_matches(pattern, subject);
}

static bool is_wanted(const struct event_listing *listing, const struct trace_event *event)
{
    const struct trace_thread *thread = event->thread;
    return event->time_ns >= listing->from_ns && event->time_ns < listing->to_ns &&
           (!listing->pid || listing->pid == thread->pid) &&
           (!listing->tid || listing->tid == thread->tid) &&
           passes(listing->thread_pattern, text_of(thread->name)) &&
           passes(listing->kind_pattern, text_of(event_kind_name(event->kind))) &&
           (passes(listing->name_pattern, event->name->text) ||
            (event->kind == EVENT_NOTE && event->span &&
             passes(listing->name_pattern, event->span->name->text)));
}

static bool list_event(void *context, const struct trace_event *event)
{
    struct event_listing *listing = context;
    if (is_wanted(listing, event))
        (listing->json ? event_list_add_json : event_list_add_text)(&listing->output.pending,
                                                                    event);
    return output_flow(&listing->output);
}

static struct error *prepare(struct event_listing *listing)
{
    if (listing->to_ns <= listing->from_ns)
        return error_new("--to must be later than --from");
    if (listing->thread && *listing->thread &&
        !listing->thread[strspn(listing->thread, "0123456789")])
        listing->tid = strtoull(listing->thread, NULL, 10);
    else
        TRY(error_wrap(regex_create(listing->thread, &listing->thread_pattern), "--thread"));
    TRY(error_wrap(regex_create(listing->name, &listing->name_pattern), "--name"));
    return error_wrap(regex_create(listing->kind, &listing->kind_pattern), "--kind");
}

static struct error *list(struct event_listing *listing, struct trace_command *command)
{
    listing->json = command->json;
    if (!command->findings.events)
        say("%s has no events: a program marks them with <dwell.h>", command->path);
    else if (!listing->json)
        event_list_add_heading(&listing->output.pending);
    TRY(trace_replay(
        &command->input,
        &(struct trace_visitor){.on_event = list_event, .on_span = NULL, .context = listing}));
    TRY(regex_check(listing->thread_pattern));
    TRY(regex_check(listing->name_pattern));
    TRY(regex_check(listing->kind_pattern));
    return output_finish(&listing->output);
}

static void listing_deinit(struct event_listing *listing)
{
    regex_destroy(listing->thread_pattern);
    regex_destroy(listing->name_pattern);
    regex_destroy(listing->kind_pattern);
    output_deinit(&listing->output);
}

int command_events(char **arguments)
{
    CLEANUP(listing_deinit)
    struct event_listing listing = {.from_ns = INT64_MIN, .to_ns = INT64_MAX};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "events",
        .notice_scope = AFFECTS_EVENTS | AFFECTS_CALLS,
        .description = "Usage: dwell events [OPTIONS] FILE\n\n"
                       "Lists a recording's events in their recorded order. Times count from the\n"
                       "start of the recording.\n",
        .examples = "  dwell events recording.dwell\n"
                    "  dwell events --json --name '^parse$' --from 2s --to 3s recording.dwell\n",
        .options = options,
        .settings = &listing,
        .prints_json = true,
        .draws_time = true,
    };
    int status;
    if (!trace_command_parse(&command, arguments, &status) ||
        (status = fail_usage(EXIT_USAGE, command.name, prepare(&listing))) ||
        !trace_command_vet(&command, NULL, &status))
        return status;
    return fail_with(EXIT_FAILED, list(&listing, &command));
}
