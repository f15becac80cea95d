#include "profile/formats/from_recording.h"

#include "profile/formats/recording_stacks.h"
#include "recording/reader.h"

struct conversion {
    struct profile *profile;
    struct time_window window;
    struct warnings *warnings;
    struct recording_stacks stacks;
    int64_t cpu_period_ns;
    bool overflowed;
};

/* A comment that starts with '#' stays out of a report's heading. */
static void add_quiet_comment(struct profile *profile, const char *topic, const char *text)
{
    AUTO_FREE char *comment = format_string("# %s: %s", topic, text);
    if (*text)
        profile_add_comment(profile, text_of(comment));
}

static void add_description(struct conversion *conversion, const struct chunk *chunk)
{
    struct profile *profile = conversion->profile;
    const struct chunk_info *info = &chunk->info;
    int64_t begin = GREATER(info->begin_ns, conversion->window.from_ns);
    int64_t end = LESSER(info->end_ns, conversion->window.to_ns);
    if (begin <= end) {
        conversion->overflowed |=
            __builtin_add_overflow(profile->duration_ns, end - begin, &profile->duration_ns);
        if (!profile->time_ns)
            profile->time_ns = info->wall_start_ns + begin;
    }
    add_quiet_comment(profile, "command", string_table_get(&chunk->strings, info->command));
    add_quiet_comment(profile, "sampler", string_table_get(&chunk->strings, chunk->cpu.sampler));
    vector_each (notice, &chunk->notices) {
        add_quiet_comment(profile, "warning", string_table_get(&chunk->strings, *notice));
        warnings_add(conversion->warnings, "%s", string_table_get(&chunk->strings, *notice));
    }
}

/* Samples may be stamped a moment before the recording's start. */
static bool in_window(struct time_window window, int64_t time_ns)
{
    return (time_ns >= window.from_ns || !window.from_ns) && time_ns < window.to_ns;
}

static void add_cpu_samples(struct conversion *conversion, const struct chunk_cpu_samples *cpu)
{
    conversion->cpu_period_ns = GREATER(conversion->cpu_period_ns, cpu->period_ns);
    vector_each (sample, &cpu->samples) {
        if (!in_window(conversion->window, sample->time_ns))
            continue;
        uint32_t tally = recording_stacks_tally(&conversion->stacks, sample->thread, sample->stack);
        int64_t *values = conversion->stacks.tallies.items[tally].values;
        conversion->overflowed |=
            __builtin_add_overflow(values[VALUE_SAMPLES], sample->periods,
                                   &values[VALUE_SAMPLES]) ||
            __builtin_add_overflow(values[VALUE_CPU], sample->periods * cpu->period_ns,
                                   &values[VALUE_CPU]);
    }
}

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options, struct warnings *warnings)
{
    struct time_window window = options->window;
    window.to_ns = window.to_ns ? window.to_ns : INT64_MAX;
    struct conversion conversion = {profile, window, warnings, {.builder = {profile}}, 0, false};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, warnings);
    while (recording_reader_next(&reader)) {
        recording_stacks_enter_chunk(&conversion.stacks, &reader.chunk);
        add_description(&conversion, &reader.chunk);
        add_cpu_samples(&conversion, &reader.chunk.cpu);
    }
    struct error *error = recording_reader_finish(&reader);
    if (!error && conversion.overflowed)
        error = error_new("overflow: a total does not fit in 64 bits");
    if (!error) {
        profile_add_sample_type(profile, "samples", "count");
        profile_add_sample_type(profile, "cpu", "nanoseconds");
        profile_set_period(profile, "cpu", "nanoseconds", conversion.cpu_period_ns);
        if (!conversion.cpu_period_ns)
            warnings_add(warnings, "it was recorded with --cpu=off, so it has no CPU samples");
        error = recording_stacks_finish(&conversion.stacks,
                                        (enum recording_value[]){VALUE_SAMPLES, VALUE_CPU});
    }
    recording_stacks_deinit(&conversion.stacks);
    return error;
}
