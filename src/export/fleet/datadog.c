/* Datadog's profile intake, in the layout of Go's profiler, whose sample types we have. */
#include <dwell.h>
#include <inttypes.h>
#include <sodium.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/json.h"
#include "base/scan.h"
#include "export/fleet/protocols.h"
#include "recording/goroutines.h"
#include "recording/waits.h"
#include "runtime/figures/metric_rates.h"

#define SOCKET_SCHEME "unix://"
#define INTAKE_PATH "/v1/input"

static void add_tag(struct buffer *tags, struct text key, const char *value)
{
    if (!value)
        return;
    if (tags->count)
        buffer_add_char(tags, ',');
    size_t start = tags->count;
    escape_printable(tags, key);
    if (*value)
        buffer_add_char(tags, ':');
    escape_printable(tags, text_of(value));
    for (size_t i = start; i < tags->count; i++)
        if (tags->items[i] == ',')
            tags->items[i] = '_';
}

static bool has_tag(const struct buffer *tags, struct text key)
{
    AUTO_FREE char *later = format_string(",%.*s:", TEXT_ARGS(key));
    return text_starts_with(buffer_text(tags), later + 1) ||
           text_contains(buffer_text(tags), later);
}

static void add_default(struct buffer *tags, const char *key, const char *value)
{
    if (!has_tag(tags, text_of(key)))
        add_tag(tags, text_of(key), value);
}

/* KEY:VALUE or a bare KEY, with commas between them, or spaces if there is no comma. */
static void add_listed_tags(struct buffer *tags, struct text list)
{
    const char *separator = text_contains(list, ",") ? "," : " ";
    for (struct text tag, key, value; list.length;) {
        if (!text_split(list, separator, &tag, &list))
            tag = list, list.length = 0;
        if (!text_split(tag, ":", &key, &value))
            key = tag, value = TEXT("");
        value = text_trim(value);
        AUTO_FREE char *text = copy_prefix(value.start, value.length);
        if (text_trim(key).length && !has_tag(tags, text_trim(key)))
            add_tag(tags, text_trim(key), text);
    }
}

/* From the first in precedence to the last. */
static void add_tags(struct buffer *tags, const struct fleet_options *options, const char *program)
{
    add_tag(tags, TEXT("service"), options->service ?: setting_from_environment("DD_SERVICE"));
    add_tag(tags, TEXT("version"), options->version ?: setting_from_environment("DD_VERSION"));
    vector_each (tag, &options->tags)
        add_tag(tags, tag_key(*tag), tag_value(*tag));
    add_default(tags, "env", setting_from_environment("DD_ENV"));
    add_listed_tags(tags, text_of(getenv("DD_TAGS") ?: ""));
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    add_default(tags, "service", program);
    add_default(tags, "host", host);
    add_default(tags, "profiler_version", "dwell-" DWELL_VERSION);
}

static bool is_agentless(void)
{
    const char *value = getenv("DD_PROFILING_AGENTLESS") ?: "";
    return strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 || strcasecmp(value, "t") == 0;
}

static char *url_from_environment(void)
{
    if (is_agentless())
        return format_string("https://intake.profile.%s" INTAKE_PATH,
                             setting_from_environment("DD_SITE") ?: "datadoghq.com");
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
    const char *key = destination->key ?: setting_from_environment("DD_API_KEY");
    const char *given = options->urls[DATADOG];
    bool is_from_environment = strcmp(given, URL_FROM_ENVIRONMENT) == 0;
    if (is_from_environment && is_agentless() && !key)
        return error_new("DD_PROFILING_AGENTLESS needs DD_API_KEY, or --key-file");
    AUTO_FREE char *url = is_from_environment ? url_from_environment() : copy_string(given);
    if (starts_with(url, SOCKET_SCHEME))
        destination->socket_path = copy_string(url + strlen(SOCKET_SCHEME));
    bool is_whole = text_ends_with(text_of(url), INTAKE_PATH) ||
                    text_ends_with(text_of(url), "/api/v2/profile");
    TRY(destination_set_url(destination, destination->socket_path ? "http://localhost" : url,
                            is_whole ? "" : "/profiling" INTAKE_PATH));
    add_tags(&destination->identity, options, program);
    return destination_add_header(destination, "DD-API-KEY", "", key);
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

struct form {
    struct buffer *body;
    const char *boundary;
    struct json_writer *attachments;
};

static void attach(const struct form *form, const char *stem, struct profile *profile)
{
    AUTO_FREE char *file = format_string("%s.pprof", stem);
    AUTO_BUFFER struct buffer contents = {0};
    service_profile_write(profile, &contents);
    json_add_string(form->attachments, NULL, file);
    add_part(form->body, form->boundary, file, file, &contents);
}

/* Datadog knows a profile's type by the name that Go's profiler gives its file. */
static struct error *attach_profile(const struct form *form, const struct sent_piece *piece,
                                    const char *name)
{
    bool is_of_waits = strcmp(name, WAIT_STREAM_NAME) == 0;
    AUTO_PROFILE struct profile profile;
    TRY(sent_piece_read(piece, is_of_waits ? BLOCK_PROFILE : name, &profile));
    attach(form,
           is_of_waits                                ? "delta-block"
           : strcmp(name, HEAP_PROFILE) == 0          ? "delta-heap"
           : strcmp(name, GOROUTINE_STREAM_NAME) == 0 ? "goroutines"
                                                      : name,
           &profile);
    if (is_of_waits) {
        TRY(service_profile_keep_locks(&profile));
        attach(form, "delta-mutex", &profile);
    }
    return NULL;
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
    CLEANUP(upload_deinit)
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
    const struct form form = {.body = &upload.body, .boundary = boundary, .attachments = &json};
    for (size_t i = 0; i < piece->recorded.count; i++)
        TRY(attach_profile(&form, piece, piece->recorded.names[i]));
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
