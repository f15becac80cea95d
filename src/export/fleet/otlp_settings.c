#include "export/fleet/otlp_settings.h"

#include <dwell.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/curl.h"
#include "base/escape.h"
#include "base/protobuf.h"
#include "base/quantity.h"
#include "base/scan.h"
#include "export/fleet/protocols.h"

enum {
    RESOURCE_ATTRIBUTE = 1,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_INTEGER = 3,
    REPLY_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED_SPANS = 1,
    QUEUED_BATCHES = 2048,
};

void otlp_add_string(struct buffer *out, unsigned field, struct text text)
{
    AUTO_BUFFER struct buffer valid = {0};
    escape_invalid(&valid, text);
    protobuf_add_nested(out, field, &valid);
}

static void add_attribute(struct buffer *out, unsigned field, struct text key, struct buffer *value)
{
    AUTO_BUFFER struct buffer pair = {0};
    otlp_add_string(&pair, PAIR_KEY, key);
    protobuf_add_nested(&pair, PAIR_VALUE, value);
    protobuf_add_nested(out, field, &pair);
}

void otlp_add_text_attribute(struct buffer *out, unsigned field, struct text key, struct text value)
{
    AUTO_BUFFER struct buffer any = {0};
    otlp_add_string(&any, VALUE_STRING, value);
    add_attribute(out, field, key, &any);
}

void otlp_add_number_attribute(struct buffer *out, unsigned field, const char *key, uint64_t value)
{
    AUTO_BUFFER struct buffer any = {0};
    buffer_add_varint(&any, VALUE_INTEGER << 3 | WIRE_VARINT);
    buffer_add_varint(&any, value);
    add_attribute(out, field, text_of(key), &any);
}

/* That for traces, or else that for every signal. */
static const char *exporter_setting(const char *name)
{
    AUTO_FREE char *own = format_string("OTEL_EXPORTER_OTLP_TRACES_%s", name);
    AUTO_FREE char *common = format_string("OTEL_EXPORTER_OTLP_%s", name);
    return setting_from_environment(own) ?: setting_from_environment(common);
}

static bool setting_is(const char *value, const char *wanted)
{
    return value && strcasecmp(value, wanted) == 0;
}

/* The specification wants a value that is not understood to be ignored, with a warning. */
static void ignore(struct warnings *warnings, const char *name, struct error *cause)
{
    if (cause)
        warnings_add(warnings, "%s is ignored: %s", name, cause->message);
    error_free(cause);
}

static void read_count(const char *name, const char *value, int64_t least, int64_t *count,
                       struct warnings *warnings)
{
    int64_t parsed = *count;
    struct error *error = value ? parse_integer(value, least, INT32_MAX, &parsed) : NULL;
    *count = error ? *count : parsed;
    ignore(warnings, name, error);
}

static void read_sampler(struct otlp_settings *settings, struct warnings *warnings)
{
    static const char prefix[] = "parentbased_";
    const char *sampler = setting_from_environment("OTEL_TRACES_SAMPLER");
    if (!sampler)
        return;
    bool follows_caller = strncasecmp(sampler, prefix, strlen(prefix)) == 0;
    sampler += follows_caller ? strlen(prefix) : 0;
    const char *ratio = setting_from_environment("OTEL_TRACES_SAMPLER_ARG");
    double share = !setting_is(sampler, "always_off");
    if (setting_is(sampler, "traceidratio")) {
        struct error *error = ratio ? parse_real(ratio, &share) : NULL;
        error = error ?: share >= 0 && share <= 1 ? NULL : error_new("it must be from 0 to 1");
        share = error ? 1 : share;
        ignore(warnings, "OTEL_TRACES_SAMPLER_ARG", error);
    } else if (share > 0 && !setting_is(sampler, "always_on")) {
        ignore(warnings, "OTEL_TRACES_SAMPLER",
               error_new("dwell has always_on, always_off and traceidratio, and their "
                         "parentbased_ forms"));
        return;
    }
    settings->follows_caller = follows_caller;
    settings->sampled_share = share;
}

void otlp_settings_read(struct otlp_settings *settings, struct warnings *warnings)
{
    const char *compression = exporter_setting("COMPRESSION") ?: "none";
    *settings = (struct otlp_settings){.sampled_share = 1,
                                       .follows_caller = true,
                                       .compresses = setting_is(compression, "gzip"),
                                       .batch_spans = 512,
                                       .most_attributes = 128,
                                       .longest_value = INT32_MAX};
    if (!settings->compresses && !setting_is(compression, "none"))
        ignore(warnings, "OTEL_EXPORTER_OTLP_COMPRESSION", error_new("it can be gzip or none"));
    read_sampler(settings, warnings);
    if (setting_is(getenv("OTEL_SDK_DISABLED"), "true") ||
        setting_is(getenv("OTEL_TRACES_EXPORTER"), "none")) {
        settings->sampled_share = 0;
        settings->follows_caller = false;
    }
    const struct {
        const char *name;
        int64_t least;
        int64_t *count;
    } counts[] = {{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, &settings->batch_spans},
                  {"OTEL_ATTRIBUTE_COUNT_LIMIT", 0, &settings->most_attributes},
                  {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", 0, &settings->most_attributes},
                  {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, &settings->longest_value},
                  {"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, &settings->longest_value}};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        read_count(counts[i].name, setting_from_environment(counts[i].name), counts[i].least,
                   counts[i].count, warnings);
}

/* Keys in the order of their first mention, each with its last value. */
struct settings_list {
    struct string_table keys;
    VECTOR(char *) values;
};

static void pairs_deinit(struct settings_list *pairs)
{
    string_table_deinit(&pairs->keys);
    vector_each (value, &pairs->values)
        free(*value);
    vector_free(&pairs->values);
}

static void set_pair(struct settings_list *pairs, struct text key, const char *value)
{
    if (!value)
        return;
    string_id id = string_table_add(&pairs->keys, key);
    if (id > pairs->values.count)
        vector_push(&pairs->values, NULL);
    free(vector_at(&pairs->values, id - 1));
    vector_at(&pairs->values, id - 1) = copy_string(value);
}

/* "key=value,key=value", with percent-encoded values. A warning does not quote it. */
static void read_pairs(const char *list, const char *name, struct settings_list *pairs,
                       struct warnings *warnings)
{
    for (struct text rest = text_of(list ?: ""), pair, key, value; rest.length;) {
        if (!text_split(rest, ",", &pair, &rest))
            pair = rest, rest.length = 0;
        if (!text_trim(pair).length)
            continue;
        if (!text_split(pair, "=", &key, &value) || !text_trim(key).length) {
            warnings_add(warnings, "a part of %s is ignored: it is not key=value", name);
            continue;
        }
        value = text_trim(value);
        char *decoded =
            value.length ? curl.unescape(NULL, value.start, (int)value.length, NULL) : NULL;
        set_pair(pairs, text_trim(key), decoded ?: "");
        curl.free(decoded);
    }
}

static void describe_resource(struct destination *destination, const struct fleet_options *options,
                              const char *program)
{
    struct buffer *resource = &destination->identity;
    CLEANUP(pairs_deinit) struct settings_list pairs = {0};
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    set_pair(&pairs, TEXT("service.name"), program);
    set_pair(&pairs, TEXT("host.name"), host);
    set_pair(&pairs, TEXT("telemetry.sdk.name"), "dwell");
    set_pair(&pairs, TEXT("telemetry.sdk.version"), DWELL_VERSION);
    read_pairs(getenv("OTEL_RESOURCE_ATTRIBUTES"), "OTEL_RESOURCE_ATTRIBUTES", &pairs,
               &destination->warnings);
    vector_each (tag, &options->tags)
        set_pair(&pairs, tag_key(*tag), tag_value(*tag));
    set_pair(&pairs, TEXT("service.name"),
             options->service ?: setting_from_environment("OTEL_SERVICE_NAME"));
    set_pair(&pairs, TEXT("service.version"), options->version);
    for (string_id id = 1; id <= pairs.values.count; id++)
        otlp_add_text_attribute(resource, RESOURCE_ATTRIBUTE, string_table_text(&pairs.keys, id),
                                text_of(pairs.values.items[id - 1]));
}

static struct error *set_url(struct destination *destination, const char *url)
{
    if (strcmp(url, URL_FROM_ENVIRONMENT) != 0)
        return destination_set_url(destination, url, "/v1/traces");
    const char *whole = setting_from_environment("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    const char *base = setting_from_environment("OTEL_EXPORTER_OTLP_ENDPOINT");
    return destination_set_url(destination, whole ?: base ?: "http://localhost:4318",
                               whole ? "" : "/v1/traces");
}

static bool is_retried(long status)
{
    return status == 429 || (status >= 502 && status <= 504);
}

static uint64_t count_refused(struct text reply)
{
    struct field outer;
    struct field inner;
    for (struct cursor message = cursor_over(reply.start, reply.length);
         next_field(&message, &outer);)
        while (outer.number == REPLY_PARTIAL_SUCCESS && next_field(&outer.bytes, &inner))
            if (inner.number == PARTIAL_REJECTED_SPANS)
                return inner.value;
    return 0;
}

struct error *otlp_set_up(struct destination *destination, const struct fleet_options *options,
                          const char *program)
{
    struct warnings *warnings = &destination->warnings;
    destination->items = "spans";
    destination->queue_length = QUEUED_BATCHES;
    destination->is_retried = is_retried;
    destination->count_refused = count_refused;
    destination->authority_file = exporter_setting("CERTIFICATE");
    destination->certificate_file = exporter_setting("CLIENT_CERTIFICATE");
    destination->private_key_file = exporter_setting("CLIENT_KEY");
    if (!setting_is(exporter_setting("PROTOCOL") ?: "http/protobuf", "http/protobuf"))
        ignore(warnings, "OTEL_EXPORTER_OTLP_PROTOCOL",
               error_new("dwell sends http/protobuf, which a collector takes at port 4318"));
    TRY(set_url(destination, options->urls[OTLP]));
    const char *timeout = options->timeout_ns ? NULL : exporter_setting("TIMEOUT");
    int64_t milliseconds = 0;
    read_count("OTEL_EXPORTER_OTLP_TIMEOUT", timeout, 0, &milliseconds, warnings);
    destination->timeout_ns = milliseconds * MILLISECOND ?: destination->timeout_ns;

    CLEANUP(pairs_deinit) struct settings_list headers = {0};
    read_pairs(exporter_setting("HEADERS"), "OTEL_EXPORTER_OTLP_HEADERS", &headers, warnings);
    for (string_id id = 1; id <= headers.values.count; id++)
        ignore(warnings, "a part of OTEL_EXPORTER_OTLP_HEADERS",
               destination_add_header(destination, string_table_get(&headers.keys, id), "",
                                      headers.values.items[id - 1]));
    describe_resource(destination, options, program);
    return destination_add_header(destination, "Authorization", "Bearer ", destination->key);
}
