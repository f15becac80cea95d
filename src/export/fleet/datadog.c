/* Datadog's profile intake, in the layout of Go's profiler, whose sample types we have. */
#include <dwell.h>
#include <inttypes.h>
#include <sodium.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/json.h"
#include "export/fleet/protocols.h"
#include "runtime/figures/metric_rates.h"

#define SOCKET_SCHEME "unix://"

static void add_tag(struct buffer *tags, struct text key, const char *value)
{
    if (!value)
        return;
    if (tags->count)
        buffer_add_char(tags, ',');
    size_t start = tags->count;
    escape_printable(tags, key);
    buffer_add_char(tags, ':');
    escape_printable(tags, text_of(value));
    for (size_t i = start; i < tags->count; i++)
        if (tags->items[i] == ',')
            tags->items[i] = '_';
}

static const char *unless_tagged(const struct fleet_options *options, const char *key,
                                 const char *value)
{
    vector_each (tag, &options->tags)
        if (text_is(tag_key(*tag), key))
            return NULL;
    return value;
}

static char *url_from_environment(void)
{
    const char *url = setting_from_environment("DD_TRACE_AGENT_URL");
    const char *host = setting_from_environment("DD_AGENT_HOST") ?: "localhost";
    return url ? copy_string(url)
               : format_string(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host,
                               setting_from_environment("DD_TRACE_AGENT_PORT") ?: "8126");
}

struct error *datadog_set_up(struct destination *destination, const struct fleet_options *options,
                             const char *program)
{
    destination->items = "periods";
    destination->queue_length = QUEUED_PROFILES;
    destination->is_retried = is_passing_failure;
    const char *given = options->urls[DATADOG];
    AUTO_FREE char *url =
        strcmp(given, URL_FROM_ENVIRONMENT) == 0 ? url_from_environment() : copy_string(given);
    if (starts_with(url, SOCKET_SCHEME))
        destination->socket_path = copy_string(url + strlen(SOCKET_SCHEME));
    TRY(destination_set_url(destination, destination->socket_path ? "http://localhost" : url,
                            "/profiling/v1/input"));
    TRY(destination_add_header(destination, "DD-API-KEY", "",
                               destination->key ?: setting_from_environment("DD_API_KEY")));
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    struct buffer *tags = &destination->identity;
    add_tag(tags, TEXT("service"),
            options->service ?: setting_from_environment("DD_SERVICE") ?: program);
    add_tag(tags, TEXT("version"), options->version ?: setting_from_environment("DD_VERSION"));
    add_tag(tags, TEXT("env"), unless_tagged(options, "env", setting_from_environment("DD_ENV")));
    add_tag(tags, TEXT("host"), unless_tagged(options, "host", host));
    add_tag(tags, TEXT("profiler_version"), "dwell-" DWELL_VERSION);
    vector_each (tag, &options->tags)
        add_tag(tags, tag_key(*tag), tag_value(*tag));
    return NULL;
}

static void add_time(struct json_writer *json, const char *key, int64_t time_ns)
{
    struct tm parts;
    char seconds[32];
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&(time_t){time_ns / SECOND}, &parts));
    buffer_printf(json_begin_value(json, key), "\"%s.%09" PRId64 "Z\"", seconds, time_ns % SECOND);
}

/* One value for each name: the mean over the time, summed over the processes; or the greatest. */
static void write_metrics(struct buffer *out, const struct metric_history *history)
{
    int64_t begin_ns = INT64_MAX;
    int64_t end_ns = 0;
    vector_each (process, &history->processes) {
        begin_ns = LESSER(begin_ns, process->begin_ns);
        end_ns = GREATER(end_ns, process->end_ns);
    }
    size_t name_count = string_table_size(&history->strings);
    AUTO_FREE struct sum {
        bool is_known;
        double value;
    } *sums = must_calloc(name_count, sizeof *sums);
    vector_each (process, &history->processes)
        vector_each (series, &process->series) {
            struct sum *sum = &sums[series->name];
            bool is_greatest = text_ends_with(string_table_text(&history->strings, series->name),
                                              "max_gc_pause_time");
            int64_t covered_ns = 0;
            double integral = 0;
            vector_each (point, &series->values) {
                sum->value = is_greatest ? fmax(sum->value, point->value) : sum->value;
                covered_ns += point->period_ns;
                integral += point->value * (double)point->period_ns;
            }
            /* A period without the point says nothing; a time without the process counts as 0. */
            if (!is_greatest)
                sum->value +=
                    integral / (double)covered_ns *
                    ((double)(process->end_ns - process->begin_ns) / (double)(end_ns - begin_ns));
            sum->is_known = true;
        }
    struct json_writer json = {.text = out};
    json_open(&json, NULL, '[');
    for (string_id name = 0; name < name_count; name++)
        if (sums[name].is_known && isfinite(sums[name].value)) {
            json_open(&json, NULL, '[');
            json_add_text(&json, NULL, string_table_text(&history->strings, name));
            buffer_add_string(json_begin_value(&json, NULL),
                              metric_number_text(sums[name].value).text);
            json_close(&json);
        }
    json_close(&json);
}

static void add_part(struct buffer *body, const char *boundary, const char *field, const char *file,
                     const struct buffer *contents)
{
    buffer_printf(body,
                  "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n"
                  "Content-Type: application/%s\r\n\r\n",
                  boundary, field, file, strcmp(field, "event") == 0 ? "json" : "octet-stream");
    buffer_add_text(body, buffer_text(contents));
    buffer_add_string(body, "\r\n");
}

struct error *datadog_encode(const struct destination *destination, const struct sent_piece *piece,
                             struct upload_sink sink)
{
    AUTO_BUFFER struct buffer metrics = {0};
    write_metrics(&metrics, &piece->metrics);
    unsigned char random[16];
    char boundary[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(boundary, sizeof boundary, random, sizeof random);
    struct upload upload = {.query = NULL,
                            .content_type =
                                format_string("multipart/form-data; boundary=%s", boundary),
                            .items = 1};
    AUTO_BUFFER struct buffer event = {0};
    struct json_writer json = {.text = &event};
    json_open(&json, NULL, '{');
    json_add_string(&json, "version", "4");
    json_add_string(&json, "family", "go");
    add_time(&json, "start", piece->begin_ns);
    add_time(&json, "end", piece->end_ns);
    json_add_text(&json, "tags_profiler", buffer_text(&destination->identity));
    json_open(&json, "attachments", '[');
    for (size_t i = 0; i < piece->recorded.count; i++) {
        const char *name = piece->recorded.names[i];
        AUTO_FREE char *file =
            format_string("%s%s.pprof", strcmp(name, HEAP_PROFILE) == 0 ? "delta-" : "", name);
        json_add_string(&json, NULL, file);
        add_part(&upload.body, boundary, file, file, &piece->profiles[i]);
    }
    if (metrics.count) {
        json_add_string(&json, NULL, "metrics.json");
        add_part(&upload.body, boundary, "metrics.json", "metrics.json", &metrics);
    }
    json_close(&json);
    json_close(&json);
    add_part(&upload.body, boundary, "event", "event.json", &event);
    buffer_printf(&upload.body, "--%s--\r\n", boundary);
    return sink.take(sink.context, &upload);
}
