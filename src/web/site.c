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
    /* That of all the sources, and then one for each choice among them. */
    VECTOR(struct site_recording {
        bool is_opened;
        struct error *error;
        struct opened_recording opened; /* its input is NULL unless it is one recording */
    }) recordings;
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
    {"assembly", answer_assembly},
    {"callers", answer_callers},
    {"graph", answer_graph},
    {.name = "timeline", .from_profile = NULL, .from_timeline = answer_timeline},
    {.name = "requests", .from_profile = NULL, .from_timeline = answer_requests},
    {.name = "request", .from_profile = NULL, .from_timeline = answer_request},
    {.name = "why", .from_profile = NULL, .from_timeline = answer_why},
    {.name = "wait", .from_profile = NULL, .from_timeline = answer_wait},
};

static struct error *open_recording(struct site *site, struct site_recording *recording)
{
    if (!recording->opened.input)
        return error_new("this needs one recording as the source");
    pthread_mutex_lock(&site->opening_lock);
    if (!recording->is_opened)
        recording->error = timeline_init(&recording->opened.timeline, recording->opened.input);
    recording->is_opened = true;
    pthread_mutex_unlock(&site->opening_lock);
    return recording->error ? error_new("%s", recording->error->message) : NULL;
}

/* False if the clock is wrong and is not to be repaired, which the answer then explains. */
static bool vet_findings(const struct site *site, const struct timeline *timeline,
                         struct question *question)
{
    const struct trace_findings *findings = &timeline->findings;
    struct figure skew = format_value((int64_t)findings->skew_ns, "ns", "auto");
    struct figure move = format_value((int64_t)findings->largest_move_ns, "ns", "auto");
    if (findings->contradiction &&
        !question_flag(question, "repair", site->options.repairs_clock)) {
        if (!question->exchange) {
            question->error = error_new("the clock contradicts the recorded order by %s; "
                                        "--repair-clock moves the timestamps",
                                        skew.text);
            return false;
        }
        question->exchange->status = HTTP_CONFLICT;
        json_add_string(question->out, "contradiction", findings->contradiction);
        json_add_string(question->out, "skew", skew.text);
        json_add_unsigned(question->out, "moved", findings->moved_events);
        json_add_string(question->out, "largest_move", move.text);
        return false;
    }
    question_add_notices(question, &timeline->warnings);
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
        int64_t source =
            question_number(question, "source", 0, (int64_t)site->recordings.count - 1, 0);
        struct site_recording *recording = &site->recordings.items[source];
        TRY(TAKE(question->error) ?: open_recording(site, recording));
        return vet_findings(site, &recording->opened.timeline, question)
                   ? route->from_timeline(&recording->opened, question)
                   : NULL;
    }
    pthread_mutex_lock(&site->profiles_lock);
    struct error *error = route->from_profile(&site->profiles, question);
    pthread_mutex_unlock(&site->profiles_lock);
    return error;
}

static const struct route *route_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(name, routes[i].name) == 0)
            return &routes[i];
    return NULL;
}

struct error *site_answer(struct site *site, const char *route, struct question *question)
{
    struct json_writer *json = question->out;
    json_open(json, NULL, '{');
    struct error *error = take_route(site, route_named(route), question) ?: TAKE(question->error);
    json_open(json, "notices", '[');
    vector_each (line, &question->notices.lines)
        json_add_string(json, NULL, *line);
    json_close(json);
    json_close(json);
    error_free(TAKE(question->error));
    warnings_deinit(&question->notices);
    return error;
}

const struct profile *site_profile(const struct site *site)
{
    return &site->profiles.kept->profile;
}

/* One that cannot be opened counts, so that asking gives its error. */
bool site_has_requests(struct site *site)
{
    struct site_recording *recording = site->recordings.items;
    error_free(open_recording(site, recording));
    return recording->error || recording->opened.timeline.requests.count;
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
    if (starts_with(path, ANSWERS) && route_named(path + strlen(ANSWERS))) {
        struct json_writer json = {.text = &exchange->body};
        exchange->content_type = "application/json";
        http_refuse(exchange, HTTP_BAD_REQUEST,
                    site_answer(context, path + strlen(ANSWERS),
                                &(struct question){.exchange = exchange, .out = &json}));
        return;
    }
    struct text name = text_of(strcmp(path, "/") == 0 ? "index.html" : path + (*path == '/'));
    const struct asset *asset = asset_named(name);
    if (asset) {
        exchange->content_type = content_type_of(name);
        buffer_add_text(&exchange->body, asset->bytes);
        return;
    }
    http_refuse(exchange, HTTP_NOT_FOUND,
                error_new("there is nothing here; the page is at the URL that dwell printed"));
}

static void list_recordings(struct site *site)
{
    struct load_options load = *site->options.load;
    vector_push(&site->recordings,
                (struct site_recording){.opened.input = source_cache_recording(load.cache, &load)});
    vector_each (source, &site->profiles.choices) {
        load.sources = (source_vector){source, 1};
        vector_push(
            &site->recordings,
            (struct site_recording){.opened.input = source_cache_recording(load.cache, &load)});
    }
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
    options->load->cache->serves_ranges = options->address;
    struct error *error =
        (options->address ? http_server_create(&serving, &site->server) : NULL)
            ?: profiles_init(&site->profiles, options->load, options->settings, warnings);
    if (error)
        site_destroy(TAKE(site));
    else
        list_recordings(site);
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
    vector_each (recording, &site->recordings) {
        timeline_deinit(&recording->opened.timeline);
        error_free(recording->error);
    }
    vector_free(&site->recordings);
    profiles_deinit(&site->profiles);
    free(site);
}
