#include "cli/fleet_options.h"

#include "base/clock.h"

struct error *add_fleet_tag(const struct option *option, void *field, const char *value)
{
    (void)option;
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return error_new("\"%s\" is not KEY=VALUE", value);
    vector_push(&((struct fleet_options *)field)->tags, value);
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

const struct option fleet_options[] = {
    {"pyroscope", "URL", set_text, FLEET_FIELD(0, pyroscope),
     "send each period's profiles to Grafana Pyroscope"},
    {"datadog", "URL|env", set_text, FLEET_FIELD(0, datadog),
     "send profiles and metrics to a Datadog agent"},
    {"otlp", "URL|env", set_text, FLEET_FIELD(0, otlp),
     "send requests and spans as OpenTelemetry traces"},
    {"listen", "ADDRESS", set_text, FLEET_FIELD(0, listen),
     "serve /metrics and /debug/pprof at PORT on loopback, or at HOST:PORT"},
    FLEET_SENDER_OPTIONS(0),
    {0},
};
