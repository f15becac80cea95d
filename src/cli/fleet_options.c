#include "cli/fleet_options.h"

#include "base/clock.h"

struct error *add_fleet_tag(const struct option *option, void *field, const char *value)
{
    (void)option;
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return error_new("\"%s\" is not KEY=VALUE", value);
    struct fleet_options *options = field;
    if (text_is(tag_key(value), "service") || text_is(tag_key(value), "version"))
        return error_new("use --service or --service-version for that");
    vector_each (tag, &options->tags)
        if (text_equal(tag_key(*tag), tag_key(value)))
            return error_new("%.*s is given twice", TEXT_ARGS(tag_key(value)));
    vector_push(&options->tags, value);
    return NULL;
}

struct error *set_upload_timeout(const struct option *option, void *field, const char *value)
{
    TRY(set_duration(option, field, value));
    int64_t timeout_ns = *(int64_t *)field;
    return timeout_ns >= MILLISECOND && timeout_ns <= 3600 * SECOND
               ? NULL
               : error_new("it must be from 1ms to 1h");
}

struct error *fleet_options_check(const struct fleet_options *options)
{
    int destinations = fleet_destination_count(options);
    if (options->key_file && destinations > 1)
        return error_new(
            "--key-file is for one back end; give several their keys in the environment");
    if ((!destinations && (options->key_file || options->timeout_ns)) ||
        (!fleet_is_wanted(options) &&
         (options->service || options->version || options->tags.count)))
        return error_new("the options for back ends need one to be named");
    return options->service && !*options->service ? error_new("--service needs a name") : NULL;
}

const struct option fleet_options[] = {
    {.name = "pyroscope",
     .value_name = "URL|env",
     .set = set_text,
     .offset = FLEET_FIELD(0, urls[PYROSCOPE]),
     .help = "send each period's profiles to Grafana Pyroscope"},
    {.name = "datadog",
     .value_name = "URL|env",
     .set = set_text,
     .offset = FLEET_FIELD(0, urls[DATADOG]),
     .help = "send profiles and metrics to a Datadog agent"},
    {.name = "otlp",
     .value_name = "URL|env",
     .set = set_text,
     .offset = FLEET_FIELD(0, urls[OTLP]),
     .help = "send requests and spans as OpenTelemetry traces"},
    {.name = "listen",
     .value_name = "ADDRESS",
     .set = set_text,
     .offset = FLEET_FIELD(0, listen),
     .help = "serve /metrics and /debug/pprof at PORT on loopback, or at HOST:PORT"},
    FLEET_SENDER_OPTIONS(0),
    {0},
};
