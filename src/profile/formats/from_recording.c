#include "profile/formats/from_recording.h"

#include "profile/allocator_frames.h"
#include "profile/formats/recording_heap.h"
#include "profile/program_name.h"
#include "profile/sample_types.h"
#include "recording/notices.h"
#include "recording/reader.h"

struct stream_sum {
    struct type_group group;
    int64_t period; /* 0 until a chunk has the stream */
};

struct conversion {
    struct profile *profile;
    struct time_window window;
    struct warnings *warnings;
    struct recording_stacks stacks;
    struct heap_replay heap;
    struct program_name program;
    struct notice_set notices;
    /* The first is the CPU's, which alone has a second type, for the count of its samples. */
    struct stream_sum streams[MAX_SAMPLE_STREAMS];
    size_t stream_count;
    int64_t end_ns;
    struct map commands_read; /* a set of the recordings whose command line is known */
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
    if (begin <= end && chunk->kind == CHUNK_OF_SAMPLES) {
        conversion->overflowed |=
            __builtin_add_overflow(profile->duration_ns, end - begin, &profile->duration_ns);
        if (!profile->time_ns)
            profile->time_ns = info->wall_start_ns + begin;
    }
    if (info->command)
        profile_add_command_line(profile, string_table_text(&chunk->strings, info->command));
    program_name_update(&conversion->program, chunk);
    vector_each (stream, &chunk->sampled)
        add_quiet_comment(profile, "sampler", string_table_get(&chunk->strings, stream->sampler));
    vector_each (notice, &chunk->notices)
        add_quiet_comment(profile, "warning", string_table_get(&chunk->strings, *notice));
    notice_set_add_chunk(&conversion->notices, chunk);
}

static const struct sample_type *type_of(const struct stream_sum *sum)
{
    return &sum->group.types[sum->group.type_count - 1];
}

static struct error *find_sum(struct conversion *conversion, const struct sample_type *type,
                              struct stream_sum **found)
{
    for (size_t i = 0; i < conversion->stream_count; i++) {
        *found = &conversion->streams[i];
        const struct sample_type *known = type_of(*found);
        if (strcmp(known->name, type->name) != 0)
            continue;
        return strcmp(known->unit, type->unit) == 0
                   ? NULL
                   : error_new("it has `%s` both in %s and in %s", type->name, known->unit,
                               type->unit);
    }
    if (conversion->stream_count == MAX_SAMPLE_STREAMS)
        return error_new("it has more kinds of sample than the limit of %d", MAX_SAMPLE_STREAMS);
    *found = &conversion->streams[conversion->stream_count++];
    (*found)->group = (struct type_group){.type_count = 1, .types = {*type}};
    return NULL;
}

static struct error *add_samples(struct conversion *conversion, const struct chunk_samples *stream)
{
    struct stream_sum *sum;
    TRY(find_sum(conversion, &stream->type, &sum));
    sum->period = GREATER(sum->period, stream->period);
    vector_each (sample, &stream->samples) {
        if (!time_window_holds(conversion->window, sample->time_ns))
            continue;
        struct sample_origin origin = {.thread = sample->thread,
                                       .stack = sample->stack,
                                       .labels = sample->labels,
                                       .tags = sample->tags};
        uint32_t tally = recording_stacks_tally(&conversion->stacks, &sum->group, origin,
                                                (struct label_list){0});
        long double *values = conversion->stacks.tallies.items[tally].values;
        if (sum->group.type_count > 1)
            *values++ += (long double)sample->weight;
        *values += (long double)sample->weight * (long double)stream->period;
    }
    return NULL;
}

static struct error *add_types(struct profile *profile, struct type_group *group)
{
    group->first_type = profile->sample_types.count;
    for (const struct sample_type *type = group->types; type < group->types + group->type_count;
         type++) {
        vector_each (known, &profile->sample_types)
            if (known->type == profile_intern(profile, type->name))
                return error_new("it has two kinds of sample named `%s`", type->name);
        profile_add_sample_type(profile, type->name, type->unit);
    }
    return NULL;
}

/* The CPU's and the heap's come first, as scripts select them by number. */
static struct error *add_sample_types(struct conversion *conversion)
{
    struct profile *profile = conversion->profile;
    struct stream_sum *cpu = conversion->streams;
    struct heap_replay *heap = &conversion->heap;
    bool has_nothing = !cpu->period && !heap->period && conversion->stream_count == 1;
    bool shows_cpu = cpu->period || has_nothing;
    if (shows_cpu)
        TRY(add_types(profile, &cpu->group));
    if (heap->period)
        TRY(add_types(profile, &heap->group));
    for (size_t i = 1; i < conversion->stream_count; i++)
        TRY(add_types(profile, &conversion->streams[i].group));

    const struct stream_sum *first = shows_cpu ? cpu : cpu + 1;
    if (heap->period && !shows_cpu)
        profile_set_period(profile, "space", "bytes", (int64_t)heap->period);
    else
        profile_set_period(profile, type_of(first)->name, type_of(first)->unit, first->period);
    /* Whoever names a moment is asking about memory. */
    string_id shown = profile_intern(profile, heap->period && (heap->moment.kind || !shows_cpu)
                                                  ? "inuse_space"
                                                  : type_of(first)->name);
    if (shown != vector_last(&profile->sample_types).type)
        profile->default_sample_type = shown;
    if (has_nothing)
        warnings_add(conversion->warnings,
                     "it was recorded with --cpu=off, so it has no CPU samples");
    return NULL;
}

static uint32_t scope_of_report(const struct conversion *conversion,
                                const struct parse_options *options)
{
    uint32_t either = AFFECTS_NAMES | AFFECTS_CPU | AFFECTS_HEAP;
    if (!options->shown_type)
        return either;
    size_t index;
    struct error *unknown_type =
        profile_find_sample_type(conversion->profile, options->shown_type, &index);
    if (unknown_type) {
        error_free(unknown_type); /* the report says so */
        return either;
    }
    const struct heap_replay *heap = &conversion->heap;
    bool is_heap = heap->period && index - heap->group.first_type < heap->group.type_count;
    return AFFECTS_NAMES | (is_heap ? AFFECTS_HEAP : AFFECTS_CPU);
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
    TRY(add_sample_types(conversion));
    notice_set_summarize(&conversion->notices, scope_of_report(conversion, options),
                         conversion->warnings);
    TRY(recording_stacks_finish(&conversion->stacks));
    /* Allocators' frames are told by their names. */
    profile_add_late_names(conversion->profile, options->late_names, conversion->warnings);
    if (conversion->heap.period && !options->keep_runtime)
        profile_hide_allocator_frames(conversion->profile, conversion->heap.group.first_type,
                                      conversion->heap.group.type_count);
    return NULL;
}

/* A heading has the command, the program's name and, if no sample says better, the first module. */
static bool may_change_heading(const struct conversion *conversion, const struct chunk *outline,
                               uint64_t recording_id)
{
    return outline->kind == CHUNK_OF_SAMPLES &&
           (!map_find(&conversion->commands_read, recording_id) ||
            !conversion->program.is_settled ||
            (outline->outline.module_count && !conversion->profile->mappings.count));
}

static bool needs_whole_chunk(void *context, const struct chunk *chunk, uint64_t recording_id)
{
    const struct conversion *conversion = context;
    const struct chunk_outline *outline = &chunk->outline;
    struct time_window window = conversion->window;
    bool is_in_window = outline->first_ns <= window.to_ns &&
                        (outline->last_ns >= window.from_ns || !window.from_ns);
    return is_in_window || heap_replay_needs(&conversion->heap, outline) ||
           may_change_heading(conversion, chunk, recording_id);
}

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options, struct warnings *warnings)
{
    struct conversion conversion = {
        .profile = profile,
        .window = options->window,
        .warnings = warnings,
        .stacks.builder.profile = profile,
        .streams[0].group = {.type_count = 2, .types = {{"samples", "count"}, CPU_SAMPLE_TYPE}},
        .stream_count = 1,
    };
    if (!conversion.window.to_ns)
        conversion.window.to_ns = INT64_MAX;
    heap_replay_init(&conversion.heap, bytes, conversion.window, options->in_use_at);
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, warnings);
    reader.needs_whole = time_window_is_set(options->window) ? needs_whole_chunk : NULL;
    reader.needs_whole_context = &conversion;
    struct error *error = NULL;
    while (!error && recording_reader_next(&reader)) {
        if (reader.chunk.kind == CHUNK_OF_SAMPLES)
            map_insert(&conversion.commands_read, reader.recording_id);
        recording_stacks_enter_chunk(&conversion.stacks, &reader.chunk);
        add_description(&conversion, &reader.chunk);
        vector_each (stream, &reader.chunk.sampled)
            error = error ?: add_samples(&conversion, stream);
        heap_replay_chunk(&conversion.heap, &reader, &conversion.stacks);
    }
    error = error ?: recording_reader_finish(&reader) ?: finish(&conversion, options);
    for (size_t i = 0; i < conversion.stream_count; i++)
        map_deinit(&conversion.streams[i].group.tally_ids);
    map_deinit(&conversion.commands_read);
    notice_set_deinit(&conversion.notices);
    program_name_deinit(&conversion.program);
    heap_replay_deinit(&conversion.heap);
    recording_stacks_deinit(&conversion.stacks);
    return error;
}
