#include "profile/formats/from_recording.h"

#include "profile/allocator_frames.h"
#include "profile/formats/recording_heap.h"
#include "profile/program_name.h"
#include "profile/sample_types.h"
#include "recording/notices.h"
#include "recording/reader.h"

struct conversion {
    struct profile *profile;
    struct time_window window;
    struct warnings *warnings;
    struct recording_stacks stacks;
    struct heap_replay heap;
    struct program_name program;
    struct notice_set notices;
    int64_t cpu_period_ns;
    int64_t end_ns;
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
    conversion->end_ns = GREATER(conversion->end_ns, info->end_ns);
    /* Chunks of events cover the same time again. */
    if (begin <= end && !chunk->traces.count) {
        conversion->overflowed |=
            __builtin_add_overflow(profile->duration_ns, end - begin, &profile->duration_ns);
        if (!profile->time_ns)
            profile->time_ns = info->wall_start_ns + begin;
    }
    if (info->command)
        profile_add_command_line(profile, string_table_text(&chunk->strings, info->command));
    program_name_update(&conversion->program, chunk);
    add_quiet_comment(profile, "sampler", string_table_get(&chunk->strings, chunk->cpu.sampler));
    vector_each (notice, &chunk->notices)
        add_quiet_comment(profile, "warning", string_table_get(&chunk->strings, *notice));
    notice_set_add_chunk(&conversion->notices, chunk);
}

static void add_cpu_samples(struct conversion *conversion, const struct chunk_cpu_samples *cpu)
{
    conversion->cpu_period_ns = GREATER(conversion->cpu_period_ns, cpu->period_ns);
    vector_each (sample, &cpu->samples) {
        if (!time_window_holds(conversion->window, sample->time_ns))
            continue;
        uint32_t tally = recording_stacks_tally(&conversion->stacks, sample->thread, sample->stack,
                                                sample->labels, (struct label_list){0});
        long double *values = conversion->stacks.tallies.items[tally].values;
        values[VALUE_SAMPLES] += sample->periods;
        values[VALUE_CPU] += (long double)(sample->periods * cpu->period_ns);
    }
}

/* Returns the first of the values that the profile has. */
static enum recording_value add_sample_types(struct conversion *conversion)
{
    static const char *const types[RECORDING_VALUES][2] = {
        {"samples", "count"},     {"cpu", "nanoseconds"},     {"alloc_objects", "count"},
        {"alloc_space", "bytes"}, {"inuse_objects", "count"}, {"inuse_space", "bytes"},
    };
    struct profile *profile = conversion->profile;
    uint64_t heap_period = conversion->heap.period;
    bool has_cpu = conversion->cpu_period_ns || !heap_period;
    enum recording_value first = has_cpu ? VALUE_SAMPLES : VALUE_ALLOC_OBJECTS;
    for (size_t i = first; i <= (heap_period ? VALUE_INUSE_SPACE : VALUE_CPU); i++)
        profile_add_sample_type(profile, types[i][0], types[i][1]);
    if (has_cpu)
        profile_set_period(profile, "cpu", "nanoseconds", conversion->cpu_period_ns);
    else
        profile_set_period(profile, "space", "bytes", (int64_t)heap_period);
    /* Whoever names a moment is asking about memory. */
    if (has_cpu && heap_period && !conversion->heap.moment.kind)
        profile->default_sample_type = profile_intern(profile, "cpu");
    if (!conversion->cpu_period_ns && !heap_period)
        warnings_add(conversion->warnings,
                     "it was recorded with --cpu=off, so it has no CPU samples");
    return first;
}

static uint32_t scope_of_report(const struct profile *profile, const struct parse_options *options,
                                enum recording_value first)
{
    uint32_t either = AFFECTS_NAMES | AFFECTS_CPU | AFFECTS_HEAP;
    if (!options->shown_type)
        return either;
    size_t index;
    struct error *unknown_type = profile_find_sample_type(profile, options->shown_type, &index);
    if (unknown_type) {
        error_free(unknown_type); /* the report says so */
        return either;
    }
    return AFFECTS_NAMES | (first + index < VALUE_ALLOC_OBJECTS ? AFFECTS_CPU : AFFECTS_HEAP);
}

static struct error *finish(struct conversion *conversion, const struct parse_options *options)
{
    if (conversion->overflowed)
        return error_new("overflow: its duration does not fit in 64 bits");
    if (options->in_use_at.kind && !conversion->heap.period)
        return error_new("-at needs heap samples, which `dwell record --heap` takes");
    int64_t latest = GREATER(GREATER(options->window.from_ns, options->window.to_ns),
                             options->in_use_at.time_ns);
    if (latest > conversion->end_ns)
        warnings_add(conversion->warnings,
                     "the recording ends at %.2fs, before the time that was asked for",
                     (double)conversion->end_ns / 1e9);
    add_quiet_comment(conversion->profile, "program", conversion->program.text ?: "");
    heap_replay_explain(&conversion->heap, conversion->profile, conversion->warnings);
    enum recording_value first = add_sample_types(conversion);
    notice_set_summarize(&conversion->notices, scope_of_report(conversion->profile, options, first),
                         conversion->warnings);
    TRY(recording_stacks_finish(&conversion->stacks, first));
    /* Allocators' frames are told by their names. */
    profile_add_late_names(conversion->profile, options->late_names, conversion->warnings);
    if (conversion->heap.period && !options->keep_runtime)
        profile_hide_allocator_frames(conversion->profile, VALUE_ALLOC_OBJECTS - first);
    return NULL;
}

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options, struct warnings *warnings)
{
    struct conversion conversion = {profile, options->window, warnings, {.builder = {profile}}};
    if (!conversion.window.to_ns)
        conversion.window.to_ns = INT64_MAX;
    heap_replay_init(&conversion.heap, bytes, conversion.window, options->in_use_at);
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, warnings);
    while (recording_reader_next(&reader)) {
        recording_stacks_enter_chunk(&conversion.stacks, &reader.chunk);
        add_description(&conversion, &reader.chunk);
        add_cpu_samples(&conversion, &reader.chunk.cpu);
        heap_replay_chunk(&conversion.heap, &reader, &conversion.stacks);
    }
    struct error *error = recording_reader_finish(&reader);
    if (!error)
        error = finish(&conversion, options);
    notice_set_deinit(&conversion.notices);
    program_name_deinit(&conversion.program);
    heap_replay_deinit(&conversion.heap);
    recording_stacks_deinit(&conversion.stacks);
    return error;
}
