#include "profile/formats/from_recording.h"

#include <ctype.h>
#include <stdio.h>

#include "base/mapped_files.h"
#include "profile/formats/recording_conversion.h"
#include "recording/goroutines.h"
#include "recording/reader.h"
#include "recording/waits.h"

enum {
    MAX_KEPT_SIZE = 512 << 20
};

static bool is_of_waits(const struct sample_type *type)
{
    return strcmp(type->name, WAIT_STREAM_NAME) == 0;
}

static void add_period(struct conversion *conversion, const struct chunk_info *info)
{
    struct profile *profile = conversion->profile;
    int64_t begin = GREATER(info->begin_ns, conversion->window.from_ns);
    int64_t end = LESSER(info->end_ns, conversion->window.to_ns);
    if (begin > end)
        return;
    conversion->overflowed |=
        __builtin_add_overflow(profile->duration_ns, end - begin, &profile->duration_ns);
    if (!profile->time_ns)
        profile->time_ns = info->wall_start_ns + begin;
}

static void add_description(struct conversion *conversion, const struct chunk *chunk)
{
    struct profile *profile = conversion->profile;
    const struct chunk_info *info = &chunk->info;
    conversion->end_ns = GREATER(conversion->end_ns, info->end_ns);
    /* Chunks of events cover the same time again. */
    if (chunk->kind == CHUNK_OF_SAMPLES) {
        add_period(conversion, info);
        vector_push(&conversion->periods, *info);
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

static struct type_group group_for(const struct sample_type *type, struct text sampler)
{
    struct type_group group = {.type_count = 1, .types = {*type, {"contentions", "count"}}};
    if (text_is(sampler, PERF_FILE_SAMPLER))
        snprintf(group.types[1].name, SAMPLE_TYPE_SIZE, "%.23s_samples", type->name);
    group.counts_samples =
        text_is(sampler, PERF_FILE_SAMPLER) || text_is(sampler, WAITS_BY_TRACING);
    group.type_count += group.counts_samples;
    return group;
}

static struct error *find_sum(struct conversion *conversion, const struct sample_type *type,
                              struct text sampler, struct stream_sum **found)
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
    (*found)->group = group_for(type, sampler);
    return NULL;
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
    struct text sampler = string_table_text(&chunk->strings, stream->sampler);
    TRY(find_sum(conversion, &stream->type, sampler, &sum));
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
        if (moments && text_is(sampler, WAITS_BY_TRACING))
            moments->are_traced = true;
        if (moments && text_is(sampler, WAITS_BY_POLLING))
            vector_push(&moments->polled, {chunk->info.begin_ns, chunk->info.end_ns});
        if (!needs_waits(conversion, chunk))
            return NULL;
    }
    if (conversion->is_kept)
        sample_log_begin_run(&conversion->samples, stream->period);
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
        tally_add_sample(&conversion->stacks.tallies.items[tally], sample->weight, share,
                         stream->period);
        if (conversion->is_kept)
            sample_log_add(&conversion->samples, sample, tally);
        if (moments)
            add_moment(moments, stream, sample, tally);
    }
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

static size_t kept_size(const struct conversion *conversion)
{
#define SIZE(vector) (conversion->vector.count * vector_item_size(&conversion->vector))
    return SIZE(stacks.nodes) + SIZE(stacks.tallies) + SIZE(samples.bytes) + SIZE(heap.log) +
           SIZE(census.log);
}

static void set_kept(struct conversion *conversion, bool is_kept)
{
    conversion->is_kept = conversion->heap.keeps_log = conversion->census.keeps_log = is_kept;
}

static struct error *read_chunks(struct conversion *conversion, struct text bytes)
{
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, &conversion->reader_warnings);
    reader.needs_whole = time_window_is_set(conversion->options->window) ? needs_whole_chunk : NULL;
    reader.needs_whole_context = conversion;
    while (recording_reader_next(&reader)) {
        if (reader.chunk.kind == CHUNK_OF_SAMPLES)
            map_insert(&conversion->commands_read, reader.recording_id);
        recording_stacks_enter_chunk(&conversion->stacks, &reader.chunk);
        add_description(conversion, &reader.chunk);
        vector_each (stream, &reader.chunk.sampled)
            TRY(add_samples(conversion, &reader, stream));
        heap_replay_chunk(&conversion->heap, &reader, &conversion->stacks);
        set_kept(conversion, conversion->is_kept && kept_size(conversion) <= MAX_KEPT_SIZE);
    }
    return recording_reader_finish(&reader);
}

static void aim(struct conversion *conversion, struct profile *profile,
                const struct parse_options *options, struct warnings *warnings)
{
    conversion->profile = conversion->stacks.builder.profile = profile;
    conversion->options = options;
    conversion->warnings = warnings;
    conversion->window = options->window;
    conversion->window.to_ns = conversion->window.to_ns ?: INT64_MAX;
}

static void repeat_reader_warnings(const struct conversion *conversion)
{
    vector_each (line, &conversion->reader_warnings.lines)
        warnings_add(conversion->warnings, "%s", *line);
}

/* Leaves the conversion as reading the file for its window would. */
static void recall(struct conversion *conversion)
{
    struct profile *profile = conversion->profile;
    struct heap_moment moment = conversion->options->in_use_at;
    profile_deinit(profile);
    profile_init_copy(profile, &conversion->tables);
    profile->time_ns = profile->duration_ns = 0;
    vector_each (period, &conversion->periods)
        add_period(conversion, period);
    vector_each (tally, &conversion->stacks.tallies)
        memset(tally->values, 0, sizeof tally->values);
    sample_log_recall(&conversion->samples, conversion->window, conversion->stacks.tallies.items);
    heap_replay_recall(&conversion->heap, conversion->window, moment, &conversion->stacks);
    census_replay_recall(&conversion->census, conversion->window, moment);
}

static void forget_indexes(struct conversion *conversion)
{
    for (size_t i = 0; i < conversion->stream_count; i++)
        map_deinit(&conversion->streams[i].group.tally_ids);
    recording_stacks_forget_indexes(&conversion->stacks);
}

struct error *profile_from_recording(struct profile *profile, struct text bytes,
                                     const struct parse_options *options, struct warnings *warnings)
{
    /* A peak is found by the order of all events, which the logs do not keep. */
    struct conversion **kept =
        options->in_use_at.kind == AT_PEAK || options->moments ? NULL : options->kept;
    if (kept && *kept) {
        aim(*kept, profile, options, warnings);
        recall(*kept);
        repeat_reader_warnings(*kept);
        return conversion_finish(*kept);
    }
    struct conversion *conversion = must_calloc(1, sizeof *conversion);
    conversion->streams->group =
        (struct type_group){.type_count = 2, .types = {{"samples", "count"}, CPU_SAMPLE_TYPE}};
    conversion->stream_count = 1;
    conversion->stacks.is_for_moments = options->moments;
    aim(conversion, profile, options, warnings);
    heap_replay_init(&conversion->heap, bytes, conversion->window, options->in_use_at);
    census_replay_init(&conversion->census, conversion->window, options->in_use_at);
    set_kept(conversion, kept && !time_window_is_set(options->window) && !options->shown_type);
    struct error *error = read_chunks(conversion, bytes);
    repeat_reader_warnings(conversion);
    forget_indexes(conversion);
    mapped_files_set_aside(bytes);
    if (!error && kept && conversion->is_kept) {
        conversion->tables = *profile;
        profile_init_copy(profile, &conversion->tables);
        *kept = conversion;
        return conversion_finish(conversion);
    }
    error = error ?: conversion_finish(conversion);
    conversion_destroy(conversion);
    return error;
}

void conversion_destroy(struct conversion *conversion)
{
    if (!conversion)
        return;
    map_deinit(&conversion->commands_read);
    notice_set_deinit(&conversion->notices);
    program_name_deinit(&conversion->program);
    heap_replay_deinit(&conversion->heap);
    census_replay_deinit(&conversion->census);
    recording_stacks_deinit(&conversion->stacks);
    profile_deinit(&conversion->tables);
    warnings_deinit(&conversion->reader_warnings);
    sample_log_deinit(&conversion->samples);
    vector_free(&conversion->periods);
    free(conversion);
}
