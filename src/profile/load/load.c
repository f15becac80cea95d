#include "profile/load/load.h"

#include "base/parallel.h"
#include "profile/elide.h"
#include "profile/formats/from_recording.h"
#include "profile/load/source.h"
#include "profile/merge.h"
#include "profile/names.h"
#include "profile/sample_types.h"
#include "profile/tags.h"
#include "recording/pieces.h"
#include "recording/reader.h"

/* How far parsing may run ahead of the sum, for each worker. */
enum {
    LEAD = 2
};

enum {
    MAX_COPIED_SIZE = 16 << 20 /* of all the files in a cache */
};

/* Each is one source, or the pieces of one recording, whose memory in use must not be summed. */
typedef VECTOR(source_vector) group_vector;

struct cached_source {
    struct input input;
    struct conversion *conversion;
};

struct parsed {
    bool is_ready;
    struct profile profile;
    struct warnings warnings;
    struct error *error;
};

/* Workers parse sources side by side, and add them in order, so the result is always the same. */
struct pipeline {
    const struct load_options *options;
    const group_vector *sources;
    struct warnings *warnings;
    struct parsed *window; /* source N waits at N modulo the size */
    size_t window_size;
    pthread_mutex_t lock;
    pthread_cond_t progressed;
    size_t next_to_parse;
    size_t next_to_add;
    bool is_adding;
    struct merger merger; /* belongs, as `warnings` does, to the worker that is adding */
    struct error *error;
};

static struct error *open_source(const source_vector *group, const struct load_options *options,
                                 struct input *input)
{
    /* What is cached may be asked for any other range later. */
    bool reads_part = time_window_is_set(options->parse.window) && !options->cache;
    enum import_depth depth = options->cache           ? IMPORT_EVERYTHING
                              : options->shows_no_tags ? IMPORT_STACKS
                                                       : IMPORT_SAMPLES;
    return source_open(
        input, group->items, group->count,
        (struct source_opening){.fetch = &options->fetch,
                                .announce = options->announce,
                                .check = reads_part ? CHECK_ENDS_ONLY : CHECK_EVERY_BYTE,
                                .depth = depth});
}

static struct cached_source *find_cached(struct source_cache *cache, const char *source)
{
    pthread_mutex_lock(&cache->lock);
    struct map_entry *entry = map_insert(&cache->inputs, (uintptr_t)source);
    if (!entry->pointer)
        entry->pointer = must_calloc(1, sizeof(struct cached_source));
    struct cached_source *cached = entry->pointer;
    pthread_mutex_unlock(&cache->lock);
    return cached;
}

static struct error *copy_if_small(struct source_cache *cache, struct input *input)
{
    pthread_mutex_lock(&cache->lock);
    bool fits = input->mapped && input->bytes.length <= MAX_COPIED_SIZE - cache->copied_size;
    cache->copied_size += fits ? input->bytes.length : 0;
    pthread_mutex_unlock(&cache->lock);
    return fits ? input_copy(input) : NULL;
}

static struct error *read_source(const source_vector *group, const struct load_options *options,
                                 struct profile *profile, struct warnings *warnings)
{
    CLEANUP(input_deinit) struct input own = {0};
    struct cached_source *cached =
        options->cache ? find_cached(options->cache, *group->items) : NULL;
    struct input *input = cached ? &cached->input : &own;
    if (!input->bytes.start) {
        TRY(open_source(group, options, input));
        TRY(options->cache ? copy_if_small(options->cache, input) : NULL);
    }
    struct parse_options parse = options->parse;
    parse.late_names =
        (struct late_name_options){.is_wanted = !options->no_symbols, .program = options->program};
    /* The limit on what is kept is for one source. */
    if (cached && options->cache->serves_ranges && options->sources.count &&
        *group->items == *options->sources.items)
        parse.kept = &cached->conversion;
    return profile_parse(profile, input->bytes, &parse, warnings);
}

static void parsed_deinit(struct parsed *parsed)
{
    profile_deinit(&parsed->profile);
    warnings_deinit(&parsed->warnings);
    error_free(TAKE(parsed->error));
}

static struct error *add_to_sum(struct pipeline *pipeline, const char *source,
                                struct parsed *parsed)
{
    const char *name = strcmp(source, "-") == 0 ? "standard input" : source;
    struct error *error = parsed->error
                              ? TAKE(parsed->error)
                              : merger_add(&pipeline->merger, &parsed->profile, &parsed->warnings);
    vector_each (line, &parsed->warnings.lines)
        warnings_add(pipeline->warnings, "%s: %s", name, *line);
    parsed_deinit(parsed);
    return error_wrap(error, "%s", name);
}

static void work(void *context, size_t worker)
{
    (void)worker;
    struct pipeline *pipeline = context;
    const group_vector *sources = pipeline->sources;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->error && pipeline->next_to_add < sources->count) {
        struct parsed *oldest = &pipeline->window[pipeline->next_to_add % pipeline->window_size];
        size_t index = pipeline->next_to_parse;
        if (oldest->is_ready && !pipeline->is_adding) {
            pipeline->is_adding = true;
            const char *source = sources->items[pipeline->next_to_add].items[0];
            pthread_mutex_unlock(&pipeline->lock);
            struct error *error = add_to_sum(pipeline, source, oldest);
            pthread_mutex_lock(&pipeline->lock);
            pipeline->error = error;
            pipeline->is_adding = oldest->is_ready = false;
            pipeline->next_to_add++;
            pthread_cond_broadcast(&pipeline->progressed);
        } else if (index < sources->count &&
                   index < pipeline->next_to_add + pipeline->window_size) {
            struct parsed *parsed =
                &pipeline->window[pipeline->next_to_parse++ % pipeline->window_size];
            pthread_mutex_unlock(&pipeline->lock);
            parsed->error = read_source(&sources->items[index], pipeline->options, &parsed->profile,
                                        &parsed->warnings);
            pthread_mutex_lock(&pipeline->lock);
            parsed->is_ready = true;
        } else {
            pthread_cond_wait(&pipeline->progressed, &pipeline->lock);
        }
    }
    pthread_mutex_unlock(&pipeline->lock);
}

static size_t count_urls(const source_vector *sources)
{
    size_t count = 0;
    vector_each (source, sources)
        count += source_is_url(*source);
    return count;
}

static void group_pieces(const source_vector *sources, const struct source_cache *cache,
                         group_vector *groups)
{
    CLEANUP(map_deinit) struct map by_recording = {0};
    bool is_cached = cache && cache->is_filled;
    vector_each (source, sources) {
        /* A piece that is not in the cache was read with its recording's first. */
        if (is_cached && !map_find(&cache->inputs, (uintptr_t)*source))
            continue;
        uint64_t recording = sources->count > 1 && !is_cached ? piece_recording_id(*source) : 0;
        struct map_entry *group = map_insert(&by_recording, recording);
        if (!recording || !group->number) {
            vector_push(groups, {0});
            group->number = groups->count;
        }
        vector_push(&vector_at(groups, group->number - 1), *source);
    }
}

static struct error *load_all(const source_vector *sources, const struct load_options *options,
                              struct profile *sum, struct warnings *warnings)
{
    /* Servers are all asked at once, so that their profiles cover the same seconds. */
    size_t workers = processor_count() + count_urls(sources);
    AUTO_VECTOR group_vector groups = {0};
    group_pieces(sources, options->cache, &groups);
    workers = LESSER(LESSER(workers, groups.count), MAX_PARALLEL);
    AUTO_FREE struct parsed *window = must_calloc(workers * LEAD, sizeof *window);
    struct pipeline pipeline = {.options = options,
                                .sources = &groups,
                                .warnings = warnings,
                                .window = window,
                                .window_size = workers * LEAD,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .progressed = PTHREAD_COND_INITIALIZER};
    run_in_parallel(workers, work, &pipeline);
    for (size_t i = 0; i < pipeline.window_size; i++)
        parsed_deinit(&window[i]);
    struct error *error = pipeline.error ? pipeline.error : merger_finish(&pipeline.merger, sum);
    merger_deinit(&pipeline.merger);
    vector_each (group, &groups)
        vector_free(group);
    return error;
}

static struct error *subtract_base(struct profile *profile, const struct load_options *options,
                                   struct warnings *warnings)
{
    AUTO_PROFILE struct profile base = {0};
    TRY(load_all(&options->bases, options, &base, warnings));
    TRY(error_wrap(profiles_agree_on_types(profile, &base, warnings), "%s",
                   options->bases.items[0]));
    if (options->normalize)
        TRY(profile_normalize(profile, &base));
    if (options->is_diff_base)
        profile_add_tag(&base, DIFF_BASE_KEY, "true");
    vector_each (value, &base.values)
        *value = (int64_t) - (uint64_t)*value;
    AUTO_MERGER struct merger merger = {0};
    TRY(merger_add(&merger, profile, warnings));
    TRY(merger_add(&merger, &base, warnings));
    return merger_finish(&merger, profile);
}

static void save_copy(const struct profile *profile, const struct load_options *options,
                      struct warnings *warnings)
{
    AUTO_FREE char *path = NULL;
    struct error *error = fetch_save_copy(profile, &path);
    if (error) {
        warnings_add(warnings, "the fetched profile was not saved: %s", error->message);
        error_free(error);
        return;
    }
    AUTO_FREE char *line = format_string("saved the profile in %s", path);
    options->announce(line);
}

struct error *profile_load(struct profile *profile, const struct load_options *options,
                           struct warnings *warnings)
{
    *profile = (struct profile){0};
    TRY(load_all(&options->sources, options, profile, warnings));
    if (options->bases.count)
        TRY(subtract_base(profile, options, warnings));
    profile_locate_binaries(profile, options->program, options->build_id, warnings);
    if (!options->no_symbols) {
        profile_symbolize(profile, options->symbolize, warnings);
        profile_demangle(profile, (enum demangle_style)options->demangle,
                         options->symbolize.force || options->demangle != DEMANGLE_SHORT);
    }
    if (options->comment && *options->comment)
        profile_add_comment(profile, text_of(options->comment));
    bool was_cached = options->cache && options->cache->is_filled;
    if (!was_cached && (count_urls(&options->sources) || count_urls(&options->bases)))
        save_copy(profile, options, warnings);
    if (options->cache)
        options->cache->is_filled = true;
    if (!options->parse.keep_runtime)
        profile_elide(profile, warnings);
    return NULL;
}

const struct input *source_cache_recording(const struct source_cache *cache,
                                           const struct load_options *options)
{
    const struct input *only = NULL;
    vector_each (source, &options->sources) {
        const struct cached_source *cached = map_pointer(&cache->inputs, (uintptr_t)*source);
        const struct input *input = cached ? &cached->input : NULL;
        if (input && (only || !recording_starts(input->bytes)))
            return NULL;
        only = only ?: input;
    }
    return only;
}

void source_cache_deinit(struct source_cache *cache)
{
    map_each (entry, &cache->inputs) {
        struct cached_source *cached = entry->pointer;
        input_deinit(&cached->input);
        conversion_destroy(cached->conversion);
        free(cached);
    }
    map_deinit(&cache->inputs);
}
