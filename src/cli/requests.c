#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/request_choice.h"
#include "profile/units.h"
#include "report/request_table.h"
#include "report/wait_table.h"
#include "report/waterfall.h"
#include "timeline/requests.h"

struct chosen_request {
    struct recorded_request facts; /* without its lists */
    dwell_timings *timings;
    tenure_vector tenures;
};

struct query {
    struct request_choice choice;
    int64_t slowest;

    uint64_t count;
    uint64_t unfinished;
    struct request_table table;
    VECTOR(struct chosen_request) chosen;
    int64_t too_fast_ns; /* to be among the slowest */
    struct activity activity;
    struct output output;
};

static struct error *set_count(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, 1, INT32_MAX, field);
}

static const struct option options[] = {
    {.name = "slowest",
     .value_name = "N",
     .set = set_count,
     .offset = offsetof(struct query, slowest),
     .help = "show the N slowest in full"},
    {.name = "id",
     .value_name = "ID",
     .set = set_integer,
     .offset = offsetof(struct query, choice.id),
     .help = "show that one; ID may also follow FILE"},
    {.name = "name",
     .value_name = "REGEX",
     .set = set_text,
     .offset = offsetof(struct query, choice.name),
     .help = "only requests with such a name"},
    {0},
};

static bool has_wanted_id(const struct query *query, const struct recorded_request *request)
{
    return !query->choice.id || request->id == (uint64_t)query->choice.id;
}

static int slower_first(const void *left, const void *right)
{
    const struct recorded_request *a = left;
    const struct recorded_request *b = right;
    return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->id, b->id);
}

static void keep_slowest(struct query *query, size_t count)
{
    vector_sort(&query->chosen, slower_first);
    for (; query->chosen.count > count; query->chosen.count--) {
        query->too_fast_ns = vector_last(&query->chosen).facts.duration_ns;
        free(vector_last(&query->chosen).timings);
        vector_free(&vector_last(&query->chosen).tenures);
    }
}

static void choose(struct query *query, const struct recorded_request *request)
{
    vector_push(&query->chosen, {.facts = *request, .timings = recorded_request_timings(request)});
    vector_append(&vector_last(&query->chosen).tenures, request->tenures.items,
                  request->tenures.count);
}

/* One that never ended has no duration to rank, and is shown only when asked for. */
static bool gather(void *context, const struct recorded_request *request)
{
    struct query *query = context;
    if (!has_wanted_id(query, request))
        return true;
    query->count++;
    query->unfinished += !request->is_finished;
    if (query->choice.id ||
        (query->slowest && request->is_finished && request->duration_ns > query->too_fast_ns))
        choose(query, request);
    else if (!query->slowest && request->is_finished)
        request_table_add(&query->table, request->name, request->id, request->duration_ns);
    if (query->slowest && query->chosen.count > 2 * (size_t)query->slowest)
        keep_slowest(query, (size_t)query->slowest);
    return true;
}

static bool print_json(void *context, const struct recorded_request *request)
{
    struct query *query = context;
    if (!request_choice_has_name(&query->choice, request))
        return true;
    AUTO_FREE dwell_timings *timings = recorded_request_timings(request);
    struct json_writer json = json_begin_line(&query->output.pending);
    waterfall_add_request_json(&json, request, timings);
    CLEANUP(request_split_deinit) struct request_split split;
    request_split_init(&split, &query->activity, request, &request->tenures);
    request_split_add_json(&json, &query->activity, &split, false);
    json_end_line(&json);
    return output_flow(&query->output);
}

static void show(struct query *query, const struct chosen_request *request,
                 const struct request_samples *samples, bool as_json)
{
    struct buffer *out = &query->output.pending;
    const struct recorded_request *facts = &request->facts;
    CLEANUP(request_split_deinit) struct request_split split;
    request_split_init(&split, &query->activity, facts, &request->tenures);
    struct hot_list cpu = request_samples_hottest(samples, facts->id, "cpu");
    struct hot_list heap = request_samples_hottest(samples, facts->id, "alloc_space");
    if (as_json) {
        struct json_writer json = json_begin_line(out);
        waterfall_add_request_json(&json, facts, request->timings);
        request_split_add_json(&json, &query->activity, &split, true);
        waterfall_add_hot_json(&json, "cpu", &cpu, "cpu_ns");
        waterfall_add_hot_json(&json, "heap", &heap, "bytes");
        json_end_line(&json);
        return;
    }
    buffer_printf(out, "request %" PRIu64 ", ", facts->id);
    escape_printable(out, text_of(request->timings->name));
    buffer_printf(out, ": %s%s, from %ss on thread %u\n",
                  facts->is_finished ? "" : "unfinished after ",
                  format_value(facts->duration_ns, "ns", "auto").text,
                  format_seconds(facts->begin_ns).text, facts->tid);
    if (facts->may_lack_spans)
        buffer_add_string(out, "  its process lost events meanwhile, so it may lack spans\n");
    waterfall_add_text(out, request->timings);
    request_split_add_text(out, &query->activity, &split, facts->duration_ns);
    waterfall_add_hot_text(out, "Sampled CPU time", &cpu, "ns");
    waterfall_add_hot_text(out, "Sampled allocations", &heap, "bytes");
    buffer_add_char(out, '\n');
}

static struct error *show_chosen(struct query *query, const struct trace_command *command)
{
    if (query->choice.id && !query->chosen.count)
        return error_new("%s has no request %" PRId64, command->path, query->choice.id);
    keep_slowest(query, query->slowest ? (size_t)query->slowest : SIZE_MAX);
    CLEANUP(request_samples_deinit) struct request_samples samples;
    TRY(error_wrap(request_samples_init(&samples, command->input.bytes), "%s", command->path));
    vector_each (request, &query->chosen) {
        show(query, request, &samples, command->json);
        output_flow(&query->output);
    }
    return NULL;
}

static struct error *answer(struct query *query, const struct trace_command *command)
{
    TRY(regex_check(query->choice.name_pattern));
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    if (query->count && (query->choice.id || query->slowest || command->json))
        TRY(error_wrap(activity_init(&query->activity, command->input.bytes, &said_before), "%s",
                       command->path));
    if (query->choice.id || query->slowest) {
        TRY(show_chosen(query, command));
    } else if (command->json) {
        struct request_reader reader = {print_json, query,
                                        .takes_roots = query->choice.takes_roots};
        TRY(request_reader_replay(&reader, &command->input));
    } else if (query->count) {
        request_table_write(&query->table, &query->output.pending);
    }
    return output_finish(&query->output);
}

static void query_deinit(struct query *query)
{
    keep_slowest(query, 0);
    vector_free(&query->chosen);
    request_table_deinit(&query->table);
    activity_deinit(&query->activity);
    request_choice_deinit(&query->choice);
    output_deinit(&query->output);
}

int command_requests(char **arguments)
{
    CLEANUP(query_deinit) struct query query = {.choice = {gather, &query}, .too_fast_ns = -1};
    AUTO_TRACE_COMMAND struct trace_command command = {
        .name = "requests",
        .notice_scope = AFFECTS_EVENTS,
        .description =
            "Usage: dwell requests [OPTIONS] FILE [ID]\n\n"
            "Lists a recording's requests by name. With an id or --slowest, shows where\n"
            "each one's time went: its spans and notes, its waits, and its hottest functions.\n",
        .examples = "  dwell requests recording.dwell\n"
                    "  dwell requests --slowest 3 --name '^GET /books' recording.dwell\n"
                    "  dwell requests recording.dwell 1207\n",
        .options = options,
        .settings = &query,
        .prints_json = true,
        .draws_time = true,
        .takes_operand = true,
    };
    int status;
    if (!request_choice_parse(&query.choice, &command, arguments, &status))
        return status;
    if (query.choice.id || query.slowest)
        command.notice_scope |= AFFECTS_CPU | AFFECTS_HEAP | AFFECTS_NAMES | AFFECTS_WAITS;
    if (!request_choice_read(&query.choice, &command, &status))
        return status;
    if (!query.count && !query.choice.id)
        request_choice_say_none(&query.choice, &command);
    if (query.unfinished && !query.choice.id)
        say("warning: %" PRIu64 " request(s) never ended, and only --json and their ids show them",
            query.unfinished);
    if (query.choice.late_spans)
        say("warning: %" PRIu64 " span(s) began outside their request's time, and are left out",
            query.choice.late_spans);
    return fail_with(EXIT_FAILED, answer(&query, &command));
}
