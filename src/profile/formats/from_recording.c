#include "profile/formats/from_recording.h"

#include <ctype.h>

#include "profile/allocator_frames.h"
#include "profile/formats/recording_census.h"
#include "profile/formats/recording_heap.h"
#include "profile/idle_waits.h"
#include "profile/program_name.h"
#include "profile/sample_types.h"
#include "recording/goroutines.h"
#include "recording/notices.h"
#include "recording/reader.h"
#include "recording/waits.h"

struct stream_sum {
    struct type_group group;
    int64_t period; /* 0 until a chunk has the stream */
};

struct conversion {
    struct profile *profile;
    const struct parse_options *options;
    struct time_window window;
    struct warnings *warnings;
    struct recording_stacks stacks;
    struct heap_replay heap;
    struct census_replay census;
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

static bool is_of_waits(const struct sample_type *type)
{
    return strcmp(type->name, WAIT_STREAM_NAME) == 0;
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
        add_quiet_comment(profile, is_of_waits(&stream->type) ? "waits" : "sampler",
                          string_table_get(&chunk->strings, stream->sampler));
    vector_each (notice, &chunk->notices) {
        const char *text = string_table_get(&chunk->strings, *notice);
        add_quiet_comment(profile, "warning", text);
        if (conversion->options->moments && starts_with(text, OWN_CLOCK_NOTICE))
            conversion->options->moments->has_own_clock = true;
    }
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

/* How much of a sample is in the window, from 0 to 1. */
static long double share_in_window(struct time_window window, const struct chunk_sample *sample)
{
    if (!sample->length_ns)
        return time_window_holds(window, sample->time_ns);
    int64_t begin_ns = GREATER(sample->time_ns - sample->length_ns, window.from_ns);
    int64_t end_ns = LESSER(sample->time_ns, window.to_ns);
    return end_ns > begin_ns ? (long double)(end_ns - begin_ns) / sample->length_ns : 0;
}

/* Whether a chunk has samples that would come before its waits in a profile. */
static bool has_more_than_waits(const struct chunk *chunk)
{
    return chunk->heap.period ||
           chunk->sampled.count > 1U + (chunk_find_samples(chunk, GOROUTINE_STREAM_NAME) != NULL);
}

/* A report of another type would only drop them. */
static bool needs_waits(const struct conversion *conversion, const struct chunk *chunk)
{
    const char *shown = conversion->options->shown_type;
    if (shown && !*shown)
        return !has_more_than_waits(chunk);
    return !shown || !HAS_PREFIX(shown, CPU_STREAM_NAME, "samples", "alloc_", "inuse_", "mapped_",
                                 GOROUTINE_STREAM_NAME);
}

/* A type can also be chosen by its number. */
static bool may_show(const struct conversion *conversion, const char *type)
{
    const char *shown = conversion->options->shown_type;
    return !shown || strcmp(shown, type) == 0 || isdigit((unsigned char)*shown);
}

static void add_moment(struct moments *moments, const struct chunk_samples *stream,
                       const struct chunk_sample *sample, uint32_t tally)
{
    bool is_wait = is_of_waits(&stream->type);
    int64_t weight_ns = (int64_t)sample->weight * stream->period;
    int64_t length_ns =
        is_wait ? sample->length_ns : LESSER(weight_ns, GREATER(sample->time_ns, 0));
    /* Far from any real time, and from overflow. */
    bool is_in_reach = sample->time_ns >= 0 && sample->time_ns < INT64_C(1) << 60;
    if (is_in_reach && (is_wait || strcmp(stream->type.name, CPU_STREAM_NAME) == 0))
        vector_push(&moments->all, {.begin_ns = sample->time_ns - length_ns,
                                    .end_ns = sample->time_ns,
                                    .weight_ns = weight_ns,
                                    .sample = tally,
                                    .is_wait = is_wait});
}

static struct error *add_samples(struct conversion *conversion,
                                 const struct recording_reader *reader,
                                 const struct chunk_samples *stream)
{
    const struct chunk *chunk = &reader->chunk;
    struct moments *moments = conversion->options->moments;
    struct stream_sum *sum;
    TRY(find_sum(conversion, &stream->type, &sum));
    sum->period = GREATER(sum->period, stream->period);
    if (strcmp(stream->type.name, GOROUTINE_STREAM_NAME) == 0) {
        sum->group.is_no_work = true;
        if (may_show(conversion, GOROUTINE_STREAM_NAME) || conversion->options->in_use_at.kind)
            census_replay_chunk(&conversion->census, reader->recording_id, stream,
                                &conversion->stacks, &sum->group);
        return NULL;
    }
    if (is_of_waits(&stream->type)) {
        sum->group.is_no_work = has_more_than_waits(chunk);
        if (moments &&
            text_is(string_table_text(&chunk->strings, stream->sampler), WAITS_BY_POLLING))
            vector_push(&moments->polled, {chunk->info.begin_ns, chunk->info.end_ns});
        if (!needs_waits(conversion, chunk))
            return NULL;
    }
    vector_each (sample, &stream->samples) {
        long double share = share_in_window(conversion->window, sample);
        if (share == 0 || (!sample->weight && !moments))
            continue;
        struct sample_origin origin = {.thread = sample->thread,
                                       .stack = sample->stack,
                                       .labels = sample->labels,
                                       .tags = sample->tags};
        uint32_t tally = recording_stacks_tally(&conversion->stacks, &sum->group, origin,
                                                (struct label_list){0});
        long double *values = conversion->stacks.tallies.items[tally].values;
        if (sum->group.type_count > 1)
            *values++ += (long double)sample->weight * share;
        *values += (long double)sample->weight * (long double)stream->period * share;
        if (moments)
            add_moment(moments, stream, sample, tally);
    }
    return NULL;
}

/* NULL if the recording has none. */
static const struct type_group *group_named(const struct conversion *conversion, const char *name)
{
    for (size_t i = 1; i < conversion->stream_count; i++)
        if (strcmp(type_of(&conversion->streams[i])->name, name) == 0)
            return &conversion->streams[i].group;
    return NULL;
}

static const struct type_group *waits_of(const struct conversion *conversion)
{
    return group_named(conversion, WAIT_STREAM_NAME);
}

static bool has_wall(const struct conversion *conversion)
{
    return conversion->streams->period && waits_of(conversion);
}

/* It is the last type. No sample has both CPU time and waiting. */
static void add_up_wall(const struct conversion *conversion)
{
    struct profile *profile = conversion->profile;
    size_t cpu = conversion->streams->group.first_type + 1;
    size_t wait = waits_of(conversion)->first_type;
    vector_each (sample, &profile->samples) {
        int64_t *values = sample_values(profile, sample);
        values[profile->sample_types.count - 1] = values[cpu] ?: values[wait];
    }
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
    if (heap_replay_has_mappings(heap) || heap->mapped.tally_ids.count)
        TRY(add_types(profile, &heap->mapped));
    for (size_t i = 1; i < conversion->stream_count; i++)
        TRY(add_types(profile, &conversion->streams[i].group));
    if (has_wall(conversion))
        TRY(add_types(profile, &(struct type_group){.type_count = 1, .types = {WALL_SAMPLE_TYPE}}));

    const struct stream_sum *first = shows_cpu ? cpu : cpu + 1;
    profile->heap_period = (int64_t)heap->period;
    if (heap->period && !shows_cpu)
        profile_set_period(profile, "space", "bytes", (int64_t)heap->period);
    else
        profile_set_period(profile, type_of(first)->name, type_of(first)->unit, first->period);
    /* Whoever names a moment is asking about memory, or else about goroutines. */
    string_id shown =
        profile_intern(profile, heap->period && (heap->moment.kind || !shows_cpu) ? "inuse_space"
                                : heap->moment.kind ? GOROUTINE_STREAM_NAME
                                                    : type_of(first)->name);
    if (shown != vector_last(&profile->sample_types).type)
        profile->default_sample_type = shown;
    bool shows_waits_instead = !shows_cpu && !heap->period && waits_of(conversion) &&
                               conversion->options->shown_type && !*conversion->options->shown_type;
    if (has_nothing || shows_waits_instead)
        warnings_add(conversion->warnings,
                     "it was recorded with --cpu=off, so it has no CPU samples");
    return NULL;
}

/* With `mapped_space`, which follows the other four. */
static size_t count_heap_types(const struct heap_replay *heap)
{
    return heap->period ? heap->group.type_count + (heap->mapped.first_type != 0) : 0;
}

static uint32_t scope_of_report(const struct conversion *conversion,
                                const struct parse_options *options)
{
    uint32_t either = AFFECTS_NAMES | AFFECTS_CPU | AFFECTS_HEAP | AFFECTS_WAITS;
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
    bool is_heap = index - heap->group.first_type < count_heap_types(heap);
    const struct type_group *waits = waits_of(conversion);
    const struct type_group *goroutines = group_named(conversion, GOROUTINE_STREAM_NAME);
    if ((waits && index == waits->first_type) || (goroutines && index == goroutines->first_type))
        return AFFECTS_NAMES | AFFECTS_WAITS;
    if (has_wall(conversion) && index == conversion->profile->sample_types.count - 1)
        return AFFECTS_NAMES | AFFECTS_WAITS | AFFECTS_CPU;
    return AFFECTS_NAMES | (is_heap ? AFFECTS_HEAP : AFFECTS_CPU);
}

static struct error *finish(struct conversion *conversion, const struct parse_options *options)
{
    if (conversion->overflowed)
        return error_new("overflow: its duration does not fit in 64 bits");
    bool has_goroutines = group_named(conversion, GOROUTINE_STREAM_NAME);
    bool shows_goroutines =
        has_goroutines && options->shown_type &&
        (*options->shown_type ? strcmp(options->shown_type, GOROUTINE_STREAM_NAME) == 0
                              : options->in_use_at.kind && !conversion->heap.period);
    if (options->in_use_at.kind == AT_PEAK && shows_goroutines)
        return error_new("-at=peak is for the heap; for goroutines, give a time");
    if (options->in_use_at.kind && !conversion->heap.period &&
        !(has_goroutines && options->in_use_at.kind == AT_TIME))
        return error_new("-at needs heap samples, which `dwell record --heap` takes");
    int64_t latest = GREATER(GREATER(options->window.from_ns, options->window.to_ns),
                             options->in_use_at.time_ns);
    if (latest > conversion->end_ns)
        warnings_add(conversion->warnings,
                     "the recording ends at %.2fs, before the time that was asked for",
                     (double)conversion->end_ns / 1e9);
    add_quiet_comment(conversion->profile, "program", conversion->program.text ?: "");
    heap_replay_explain(&conversion->heap, conversion->profile, conversion->warnings);
    census_replay_finish(&conversion->census, &conversion->stacks, shows_goroutines);
    TRY(add_sample_types(conversion));
    uint32_t scope = scope_of_report(conversion, options);
    notice_set_summarize(&conversion->notices, scope, conversion->warnings);
    if (scope & AFFECTS_HEAP)
        heap_replay_explain_rest(&conversion->heap, conversion->profile);
    TRY(recording_stacks_finish(&conversion->stacks));
    if (has_wall(conversion))
        add_up_wall(conversion);
    if (options->moments)
        vector_each (moment, &options->moments->all)
            moment->sample = conversion->stacks.tallies.items[moment->sample].sample;
    /* Allocators' frames and idle waits are told by names. */
    profile_add_late_names(conversion->profile, options->late_names, conversion->warnings);
    if (waits_of(conversion))
        profile_tag_idle_waits(conversion->profile, waits_of(conversion)->first_type);
    if (conversion->heap.period && !options->keep_runtime)
        profile_hide_allocator_frames(conversion->profile, conversion->heap.group.first_type,
                                      count_heap_types(&conversion->heap));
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
           (may_show(conversion, GOROUTINE_STREAM_NAME) &&
            census_replay_needs(&conversion->census, chunk)) ||
           may_change_heading(conversion, chunk, recording_id);
}

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options, struct warnings *warnings)
{
    struct conversion conversion = {
        .profile = profile,
        .options = options,
        .window = options->window,
        .warnings = warnings,
        .stacks = {.builder.profile = profile, .is_for_moments = options->moments},
        .streams[0].group = {.type_count = 2, .types = {{"samples", "count"}, CPU_SAMPLE_TYPE}},
        .stream_count = 1,
    };
    if (!conversion.window.to_ns)
        conversion.window.to_ns = INT64_MAX;
    heap_replay_init(&conversion.heap, bytes, conversion.window, options->in_use_at);
    census_replay_init(&conversion.census, conversion.window, options->in_use_at);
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
            error = error ?: add_samples(&conversion, &reader, stream);
        heap_replay_chunk(&conversion.heap, &reader, &conversion.stacks);
    }
    error = error ?: recording_reader_finish(&reader) ?: finish(&conversion, options);
    for (size_t i = 0; i < conversion.stream_count; i++)
        map_deinit(&conversion.streams[i].group.tally_ids);
    map_deinit(&conversion.commands_read);
    notice_set_deinit(&conversion.notices);
    program_name_deinit(&conversion.program);
    heap_replay_deinit(&conversion.heap);
    census_replay_deinit(&conversion.census);
    recording_stacks_deinit(&conversion.stacks);
    return error;
}
