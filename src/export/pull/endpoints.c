#include "export/pull/endpoints.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/http_server.h"
#include "base/quantity.h"
#include "export/pull/exposition.h"
#include "export/pull/sample_history.h"
#include "recording/goroutines.h"
#include "recording/waits.h"

#define PPROF_FOLDER "/debug/pprof/"
#define INDEX \
    "/metrics                          for Prometheus\n" \
    "/debug/pprof/profile?seconds=30   CPU time in the next seconds\n" \
    "/debug/pprof/wait?seconds=30      the time in which threads do not run\n" \
    "/debug/pprof/wall?seconds=30      both of those\n" \
    "/debug/pprof/block                all waiting for channels, locks and conditions so far\n" \
    "/debug/pprof/mutex                that for locks alone\n" \
    "/debug/pprof/goroutine            the goroutines that there are now\n" \
    "/debug/pprof/heap                 memory in use, and all allocations so far\n" \
    "/debug/pprof/allocs               the same, showing allocations first\n"

enum {
    DEFAULT_SECONDS = 30,
    MAX_SECONDS = 3600,
};

struct endpoints {
    struct recorded_kinds recorded;
    struct http_server *server;
    struct sample_history *samples;
    pthread_mutex_t lock;
    struct exposition exposition;
};

/* Without a number of seconds, these are of all the time so far, or of now. */
static bool needs_no_window(const char *name)
{
    return !strcmp(name, HEAP_PROFILE) || !strcmp(name, BLOCK_PROFILE) ||
           !strcmp(name, GOROUTINE_STREAM_NAME);
}

/* A program may well not run or block, but it has memory, and in Go it has goroutines. */
static struct error *explain_emptiness(struct endpoints *endpoints, struct profile *profile,
                                       const char *name, bool is_change)
{
    bool is_goroutines = strcmp(name, GOROUTINE_STREAM_NAME) == 0;
    if (is_goroutines &&
        (!sample_history_has(endpoints->samples, name) || (!profile->samples.count && !is_change)))
        return error_new("no Go program is running whose goroutines dwell can read");
    if (profile->samples.count)
        return NULL;
    if (strcmp(name, HEAP_PROFILE) == 0 && !is_change)
        return error_new("no allocation has been sampled; dwell's warnings say if none can be");
    profile_add_comment(profile, TEXT("There was nothing of this kind in that time"));
    return NULL;
}

static void answer_profile(struct endpoints *endpoints, struct http_exchange *exchange,
                           const char *name, const char *shown_first)
{
    bool is_mutex = strcmp(name, MUTEX_PROFILE) == 0;
    name = is_mutex ? BLOCK_PROFILE : name;
    const char *asked = http_parameter(exchange, "seconds");
    int64_t seconds = needs_no_window(name) ? 0 : DEFAULT_SECONDS;
    struct error *error = asked ? parse_integer(asked, 1, MAX_SECONDS, &seconds) : NULL;
    if (error) {
        http_refuse(exchange, HTTP_BAD_REQUEST, error_wrap(error, "seconds"));
        return;
    }
    AUTO_PROFILE struct profile profile = {0};
    error = sample_history_pull(endpoints->samples, name, seconds * SECOND, &profile);
    if (!error && is_mutex)
        error = service_profile_keep_locks(&profile);
    bool is_unrecorded =
        strcmp(name, GOROUTINE_STREAM_NAME) == 0 && !sample_history_has(endpoints->samples, name);
    if (error && !is_unrecorded) {
        http_refuse(exchange, HTTP_UNAVAILABLE, error);
        return;
    }
    error_free(error);
    if ((error = explain_emptiness(endpoints, &profile, name, seconds))) {
        http_refuse(exchange, HTTP_NOT_FOUND, error);
        return;
    }
    profile.default_sample_type = profile_intern(&profile, shown_first);
    service_profile_write(&profile, &exchange->body);
    exchange->content_type = "application/octet-stream";
}

static void answer_metrics(struct endpoints *endpoints, struct http_exchange *exchange)
{
    pthread_mutex_lock(&endpoints->lock);
    exposition_write(&endpoints->exposition, &exchange->body);
    pthread_mutex_unlock(&endpoints->lock);
    exchange->content_type = EXPOSITION_TYPE;
}

static bool is_recorded(struct http_exchange *exchange, bool recorded, const char *option)
{
    if (!recorded)
        http_refuse(exchange, HTTP_NOT_FOUND, error_new("this needs `dwell record %s`", option));
    return recorded;
}

static void answer(void *context, struct http_exchange *exchange)
{
    /* With this header, pprof shows its user the text of a refusal. */
    static const char *const pprof_headers[] = {"X-Go-Pprof", "1", NULL};
    struct endpoints *endpoints = context;
    struct text path = text_of(exchange->path);
    bool is_allocs = text_is(path, "/debug/pprof/allocs");
    const char *name =
        text_starts_with(path, PPROF_FOLDER) ? path.start + strlen(PPROF_FOLDER) : NULL;
    exchange->headers = name ? pprof_headers : NULL;
    if (text_is(path, "/metrics")) {
        if (is_recorded(exchange, endpoints->recorded.metrics, "--metrics=PERIOD"))
            answer_metrics(endpoints, exchange);
    } else if (text_is(path, "/debug/pprof/profile")) {
        if (is_recorded(exchange, endpoints->recorded.cpu, "--cpu=HZ"))
            answer_profile(endpoints, exchange, CPU_STREAM_NAME, CPU_STREAM_NAME);
    } else if (is_allocs || text_is(path, "/debug/pprof/heap")) {
        if (is_recorded(exchange, endpoints->recorded.heap, "--heap"))
            answer_profile(endpoints, exchange, HEAP_PROFILE,
                           is_allocs ? "alloc_space" : "inuse_space");
    } else if (name && (!strcmp(name, WAIT_STREAM_NAME) || !strcmp(name, GOROUTINE_STREAM_NAME))) {
        if (is_recorded(exchange, endpoints->recorded.waits, "--waits=HZ"))
            answer_profile(endpoints, exchange, name, name);
    } else if (name && (!strcmp(name, BLOCK_PROFILE) || !strcmp(name, MUTEX_PROFILE))) {
        if (is_recorded(exchange, endpoints->recorded.waits, "--waits=HZ"))
            answer_profile(endpoints, exchange, name, "delay");
    } else if (name && strcmp(name, WALL_SAMPLE_TYPE.name) == 0) {
        if (is_recorded(exchange, endpoints->recorded.waits && endpoints->recorded.cpu,
                        "--cpu=HZ --waits=HZ"))
            answer_profile(endpoints, exchange, name, name);
    } else if (name && sample_history_has(endpoints->samples, name)) {
        answer_profile(endpoints, exchange, name, name);
    } else {
        bool is_index = text_is(path, "/") || text_is(path, PPROF_FOLDER);
        exchange->status = is_index ? HTTP_OK : HTTP_NOT_FOUND;
        buffer_add_string(&exchange->body, INDEX);
    }
}

struct error *endpoints_create(const struct fleet_options *options, const char *default_service,
                               struct recorded_kinds recorded, struct endpoints **result)
{
    *result = NULL;
    if (!options->listen)
        return NULL;
    struct endpoints *endpoints = must_malloc(sizeof *endpoints);
    *endpoints = (struct endpoints){.recorded = recorded,
                                    .samples = sample_history_create(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    const struct http_server_options serving = {.address = options->listen,
                                                .has_other_names = true,
                                                .answer = answer,
                                                .context = endpoints};
    struct error *error = exposition_init(&endpoints->exposition, options, default_service)
                              ?: http_server_create(&serving, &endpoints->server);
    if (error)
        endpoints_destroy(TAKE(endpoints));
    *result = endpoints;
    return error;
}

struct error *endpoints_start(struct endpoints *endpoints, int64_t start_ns)
{
    TRY(sample_history_start(endpoints->samples, start_ns));
    return http_server_start(endpoints->server);
}

const char *endpoints_url(const struct endpoints *endpoints)
{
    return http_server_url(endpoints->server);
}

void endpoints_add_chunk(struct endpoints *endpoints, const struct chunk *chunk, struct text stored)
{
    if (chunk->kind != CHUNK_OF_SAMPLES)
        return;
    sample_history_add(endpoints->samples, chunk, stored);
    pthread_mutex_lock(&endpoints->lock);
    exposition_add_chunk(&endpoints->exposition, chunk);
    pthread_mutex_unlock(&endpoints->lock);
}

void endpoints_finish(struct endpoints *endpoints)
{
    sample_history_end(endpoints->samples);
    http_server_destroy(TAKE(endpoints->server));
}

void endpoints_destroy(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    endpoints_finish(endpoints);
    sample_history_destroy(endpoints->samples);
    exposition_deinit(&endpoints->exposition);
    free(endpoints);
}
