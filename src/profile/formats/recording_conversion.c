#include "profile/formats/recording_conversion.h"

#include "profile/allocator_frames.h"
#include "profile/idle_waits.h"
#include "profile/interpreter_frames.h"
#include "profile/sample_types.h"
#include "recording/goroutines.h"
#include "recording/waits.h"

void add_quiet_comment(struct profile *profile, const char *topic, const char *text)
{
    AUTO_FREE char *comment = format_string("# %s: %s", topic, text);
    if (*text)
        profile_add_comment(profile, text_of(comment));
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
    if (heap_replay_has_mappings(heap) || heap->mapped.tally_count)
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
    bool shows_waits_instead = !shows_cpu && !heap->period &&
                               waits_of(conversion) == &first->group &&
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

struct error *conversion_finish(struct conversion *conversion)
{
    const struct parse_options *options = conversion->options;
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
    TRY(recording_stacks_finish(&conversion->stacks, conversion->is_kept));
    if (has_wall(conversion))
        add_up_wall(conversion);
    /* Allocators' frames and idle waits are told by names. */
    profile_add_late_names(conversion->profile, options->late_names, conversion->warnings);
    if (waits_of(conversion))
        profile_tag_idle_waits(conversion->profile, waits_of(conversion)->first_type);
    if (!options->keep_runtime || options->moments)
        profile_hide_interpreter_frames(conversion->profile, conversion->heap.group.first_type,
                                        count_heap_types(&conversion->heap));
    if (conversion->heap.period && !options->keep_runtime)
        profile_hide_allocator_frames(conversion->profile, conversion->heap.group.first_type,
                                      count_heap_types(&conversion->heap));
    return NULL;
}
