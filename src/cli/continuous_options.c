#include "cli/continuous_options.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/default_recording.h"

#define SHORTEST_PERIOD_NS (100 * MILLISECOND)
#define DEFAULT_PERIOD_NS (60 * SECOND)

enum {
    DEFAULT_KEPT_SIZE = 1 << 30,
    DEFAULT_HELD_SIZE = 256 << 20,
    DEFAULT_KEPT_FILES = 10000,
    SMALLEST_KEPT_SIZE = 64 << 10,
    PIECES_IN_FLIGHT = 5,
};

static struct error *set_period(const struct option *option, void *field, const char *value)
{
    TRY(set_duration(option, field, value));
    return *(int64_t *)field >= SHORTEST_PERIOD_NS ? NULL : error_new("it must be at least 100ms");
}

static struct error *set_threshold(const struct option *option, void *field, const char *value)
{
    TRY(set_duration(option, field, value));
    return *(int64_t *)field ? NULL : error_new("it must be longer than zero");
}

static struct error *set_count(const struct option *option, void *field, const char *value)
{
    (void)option;
    return parse_integer(value, 1, INT32_MAX, field);
}

static struct error *set_kept_size(const struct option *option, void *field, const char *value)
{
    (void)option;
    TRY(parse_size(value, field));
    return *(uint64_t *)field >= SMALLEST_KEPT_SIZE ? NULL : error_new("it must be at least 64k");
}

#define FIELD(name) offsetof(struct continuous_options, name)

const struct option continuous_options[] = {
    {.name = "period",
     .value_name = "TIME",
     .set = set_period,
     .offset = FIELD(period_ns),
     .help = "cut a piece every TIME, into the folder -o (default: recordings)"},
    {.name = "keep",
     .value_name = "N",
     .set = set_count,
     .offset = FIELD(folder.most_files),
     .help = "keep the newest N files (default: 10000)"},
    {.name = "keep-size",
     .value_name = "BYTES",
     .set = set_kept_size,
     .offset = FIELD(folder.most_bytes),
     .help = "and at most this much (default: 1g; with --last, 256m)"},
    {.name = "last",
     .value_name = "TIME",
     .set = set_period,
     .offset = FIELD(last_ns),
     .help = "hold only the last TIME; write it on SIGUSR2, or if the program fails"},
    {.name = "slow",
     .value_name = "TIME",
     .set = set_threshold,
     .offset = FIELD(slow_ns),
     .help = "write it too when a request takes longer"},
    {0},
};

struct error *continuous_options_complete(struct record_options *options, bool is_sent)
{
    struct continuous_options *continuous = &options->continuous;
    struct piece_folder *folder = &continuous->folder;
    if (continuous->slow_ns && !continuous->last_ns)
        return error_new("--slow needs --last TIME");
    if (continuous->slow_ns &&
        (continuous->slow_ns >= continuous->last_ns || !options->event_ring_size))
        return error_new("a slow request has to fit in --last, and needs events to be recorded");
    bool keeps_pieces =
        continuous->last_ns || (continuous->period_ns && (options->output || !is_sent));
    if (!keeps_pieces && (folder->most_files || folder->most_bytes))
        return error_new("--keep and --keep-size are for the folder of --period or --last");
    if (keeps_pieces)
        *folder = (struct piece_folder){
            .path = TAKE(options->output) ?: "recordings",
            .most_files = folder->most_files ?: DEFAULT_KEPT_FILES,
            .most_bytes = folder->most_bytes
                              ?: (continuous->last_ns ? DEFAULT_HELD_SIZE : DEFAULT_KEPT_SIZE)};
    else if (!is_sent)
        options->output = options->output ?: DEFAULT_RECORDING;
    if (!continuous->period_ns && continuous->last_ns)
        continuous->period_ns = LESSER(
            GREATER(continuous->last_ns / PIECES_IN_FLIGHT, SHORTEST_PERIOD_NS), DEFAULT_PERIOD_NS);
    if (!continuous->period_ns && is_sent)
        continuous->period_ns = DEFAULT_PERIOD_NS;
    return NULL;
}
