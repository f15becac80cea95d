#include "web/site.h"

#include <inttypes.h>
#include <pthread.h>

#include "web/assets.h"
#include "web/profiles.h"
#include "web/timeline_answers.h"

/* What is below this is the page's own, and can change with it. */
#define ANSWERS "/internal/"

struct site {
    struct site_options options;
    struct http_server *server;
    pthread_mutex_t profiles_lock;
    struct profiles profiles;
    pthread_mutex_t opening_lock;
    bool is_opened;
    struct error *opening_error;
    struct opened_recording recording; /* its input is NULL unless the source is one recording */
};

static const struct route {
    const char *name;
    profile_answer *from_profile;
    timeline_answer *from_timeline;
} routes[] = {
    {"summary", answer_summary},
    {"flame", answer_flame},
    {"top", answer_top},
    {"tags", answer_tags},
    {"source", answer_source},
    {"graph", answer_graph},
    {.name = "timeline", .from_profile = NULL, .from_timeline = answer_timeline},
    {.name = "requests", .from_profile = NULL, .from_timeline = answer_requests},
    {.name = "request", .from_profile = NULL, .from_timeline = answer_request},
    {.name = "why", .from_profile = NULL, .from_timeline = answer_why},
    {.name = "wait", .from_profile = NULL, .from_timeline = answer_wait},
};

static struct error *open_recording(struct site *site)
{
    if (!site->recording.input)
        return error_new("this needs one recording as the source");
    pthread_mutex_lock(&site->opening_lock);
    if (!site->is_opened)
        site->opening_error = timeline_init(&site->recording.timeline, site->recording.input);
    site->is_opened = true;
    pthread_mutex_unlock(&site->opening_lock);
    return site->opening_error ? error_new("%s", site->opening_error->message) : NULL;
}

/* False if the clock is wrong and is not to be repaired, which the answer then explains. */
static bool vet_findings(const struct site *site, struct question *question)
{
    const struct trace_findings *findings = &site->recording.timeline.findings;
    struct figure skew = format_value((int64_t)findings->skew_ns, "ns", "auto");
    struct figure move = format_value((int64_t)findings->largest_move_ns, "ns", "auto");
    if (findings->contradiction &&
        !question_flag(question, "repair", site->options.repairs_clock)) {
        question->exchange->status = HTTP_CONFLICT;
        json_add_string(question->out, "contradiction", findings->contradiction);
        json_add_string(question->out, "skew", skew.text);
        json_add_unsigned(question->out, "moved", findings->moved_events);
        json_add_string(question->out, "largest_move", move.text);
        return false;
    }
    question_add_notices(question, &site->recording.timeline.warnings);
    question_add_notices(question, &findings->faults);
    if (findings->contradiction)
        warnings_add(&question->notices,
                     "repaired the clock: moved %" PRIu64 " of %" PRIu64
                     " timestamps later, by at most %s",
                     findings->moved_events, findings->events, move.text);
    if (findings->lost)
        warnings_add(&question->notices,
                     "%" PRIu64 " events were lost, and the figures leave them out",
                     findings->lost);
    return true;
}

static struct error *take_route(struct site *site, const struct route *route,
                                struct question *question)
{
    if (route->from_timeline) {
        TRY(open_recording(site));
        return vet_findings(site, question) ? route->from_timeline(&site->recording, question)
                                            : NULL;
    }
    pthread_mutex_lock(&site->profiles_lock);
    struct error *error = route->from_profile(&site->profiles, question);
    pthread_mutex_unlock(&site->profiles_lock);
    return error;
}

static void answer_with_json(struct site *site, const struct route *route,
                             struct http_exchange *exchange)
{
    struct json_writer json = {.text = &exchange->body};
    struct question question = {.exchange = exchange, .out = &json};
    exchange->content_type = "application/json";
    json_open(&json, NULL, '{');
    struct error *error = take_route(site, route, &question) ?: TAKE(question.error);
    json_open(&json, "notices", '[');
    vector_each (line, &question.notices.lines)
        json_add_string(&json, NULL, *line);
    json_close(&json);
    json_close(&json);
    http_refuse(exchange, HTTP_BAD_REQUEST, error);
    error_free(question.error);
    warnings_deinit(&question.notices);
}

static const char *content_type_of(struct text name)
{
    return text_ends_with(name, ".js")    ? "text/javascript; charset=utf-8"
           : text_ends_with(name, ".css") ? "text/css; charset=utf-8"
           : text_ends_with(name, ".svg") ? "image/svg+xml"
                                          : "text/html; charset=utf-8";
}

static void answer(void *context, struct http_exchange *exchange)
{
    const char *path = exchange->path;
    for (size_t i = 0; i < COUNT_OF(routes) && starts_with(path, ANSWERS); i++)
        if (strcmp(path + strlen(ANSWERS), routes[i].name) == 0) {
            answer_with_json(context, &routes[i], exchange);
            return;
        }
    const char *name = strcmp(path, "/") == 0 ? "index.html" : path + (*path == '/');
    for (const struct asset *asset = assets; asset->name; asset++)
        if (strcmp(asset->name, name) == 0) {
            exchange->content_type = content_type_of(text_of(name));
            buffer_add_text(&exchange->body, asset->bytes);
            return;
        }
    http_refuse(exchange, HTTP_NOT_FOUND,
                error_new("there is nothing here; the page is at the URL that dwell printed"));
}

struct error *site_create(const struct site_options *options, struct warnings *warnings,
                          struct site **result)
{
    struct site *site = must_malloc(sizeof *site);
    *site = (struct site){.options = *options,
                          .profiles_lock = PTHREAD_MUTEX_INITIALIZER,
                          .opening_lock = PTHREAD_MUTEX_INITIALIZER};
    const struct http_server_options serving = {
        .address = options->address,
        .answer = answer,
        .context = site,
        .is_private = true,
        .on_refusal = options->on_refusal,
    };
    struct error *error =
        http_server_create(&serving, &site->server)
            ?: profiles_init(&site->profiles, options->load, options->settings, warnings);
    if (error)
        site_destroy(TAKE(site));
    else
        site->recording.input = source_cache_recording(options->load->cache, options->load);
    *result = site;
    return error;
}

struct http_server *site_server(const struct site *site)
{
    return site->server;
}

void site_destroy(struct site *site)
{
    if (!site)
        return;
    http_server_destroy(site->server);
    timeline_deinit(&site->recording.timeline);
    error_free(site->opening_error);
    profiles_deinit(&site->profiles);
    free(site);
}
