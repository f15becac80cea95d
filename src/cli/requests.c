#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/regex.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_command.h"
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
    const char *name;
    int64_t slowest;
    int64_t id;

    struct regex *name_pattern;
    bool has_any; /* of whatever name */
    bool takes_roots;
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
     .offset = offsetof(struct query, id),
     .help = "show that one; ID may also follow FILE"},
    {.name = "name",
     .value_name = "REGEX",
     .set = set_text,
     .offset = offsetof(struct query, name),
     .help = "only requests with such a name"},
    {0},
};

static bool is_wanted(const struct query *query, const struct recorded_request *request)
{
    return (!query->id || request->id == (uint64_t)query->id) &&
           (!query->name_pattern || regex_matches(query->name_pattern, text_of(request->name)));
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
    query->has_any = true;
    if (!is_wanted(query, request))
        return true;
    query->count++;
    query->unfinished += !request->is_finished;
    if (query->id ||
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
    if (!is_wanted(query, request))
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
    if (query->id && !query->chosen.count)
        return error_new("%s has no request %" PRId64, command->path, query->id);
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
    TRY(regex_check(query->name_pattern));
    CLEANUP(warnings_deinit) struct warnings said_before = {0};
    if (query->count && (query->id || query->slowest || command->json))
        TRY(error_wrap(activity_init(&query->activity, command->input.bytes, &said_before), "%s",
                       command->path));
    if (query->id || query->slowest) {
        TRY(show_chosen(query, command));
    } else if (command->json) {
        struct request_reader reader = {print_json, query, .takes_roots = query->takes_roots};
        TRY(request_reader_replay(&reader, &command->input));
    } else if (query->count) {
        request_table_write(&query->table, &query->output.pending);
    }
    return output_finish(&query->output);
}

static struct error *prepare(struct query *query, const char *operand)
{
    if (operand)
        TRY(error_wrap(parse_integer(operand, 1, INT64_MAX, &query->id), "the request's id"));
    return error_wrap(regex_create(query->name, &query->name_pattern), "--name");
}

static void query_deinit(struct query *query)
{
    keep_slowest(query, 0);
    vector_free(&query->chosen);
    request_table_deinit(&query->table);
    activity_deinit(&query->activity);
    regex_destroy(query->name_pattern);
    output_deinit(&query->output);
}

int command_requests(char **arguments)
{
    CLEANUP(query_deinit) struct query query = {.too_fast_ns = -1};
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
    if (!trace_command_parse(&command, arguments, &status) ||
        (status = fail_usage(EXIT_USAGE, command.name, prepare(&query, command.operand))))
        return status;
    if (query.id || query.slowest)
        command.notice_scope |= AFFECTS_CPU | AFFECTS_HEAP | AFFECTS_NAMES | AFFECTS_WAITS;
    struct request_reader reader = {gather, &query};
    struct trace_visitor visitor = request_reader_visitor(&reader);
    bool is_sound = trace_command_vet(&command, &visitor, &status);
    request_reader_finish(&reader);
    if (!is_sound)
        return status;
    reader.takes_roots = query.takes_roots = !query.has_any && command.findings.calls;
    if (reader.takes_roots &&
        (status = fail_with(EXIT_FAILED, request_reader_replay(&reader, &command.input))))
        return status;
    if (!query.count && !query.id)
        say("%s has no %srequests: " HOW_TO_GET_REQUESTS, command.path, query.name ? "such " : "");
    if (query.unfinished && !query.id)
        say("warning: %" PRIu64 " request(s) never ended, and only --json and their ids show them",
            query.unfinished);
    if (reader.late_spans && !reader.takes_roots)
        say("warning: %" PRIu64 " span(s) began outside their request's time, and are left out",
            reader.late_spans);
    return fail_with(EXIT_FAILED, answer(&query, &command));
}
