#include "profile/load.h"

#include <pthread.h>
#include <sched.h>

#include "base/file.h"
#include "profile/elide.h"
#include "profile/merge.h"
#include "profile/names.h"
#include "profile/sample_types.h"
#include "profile/tags.h"

enum { MAX_STREAM_SIZE = 1 << 30, MAX_WORKERS = 128 };

/* Workers parse sources side by side, and add them in order, so the result is always the same. */
struct pipeline {
    const struct load_options *options;
    const source_vector *sources;
    struct warnings *warnings;
    pthread_mutex_t lock;
    pthread_cond_t turn_changed;
    size_t next_to_parse;
    size_t next_to_add;
    struct merger merger; /* belongs, as `warnings` does, to the worker whose turn it is */
    struct error *error;
};

static struct error *read_source(const char *source, const struct load_options *options,
                                 struct profile *profile, struct warnings *warnings)
{
    CLEANUP(input_deinit) struct input input = {0};
    if (source_is_url(source)) {
        TRY(fetch_url(source, &options->fetch, MAX_STREAM_SIZE, options->announce, &input.copy));
        input.bytes = buffer_text(&input.copy);
    } else {
        TRY(input_init(&input, source, MAX_STREAM_SIZE));
    }
    return profile_parse(profile, input.bytes, &options->parse, warnings);
}

static void process_source(struct pipeline *pipeline, size_t index)
{
    const char *source = pipeline->sources->items[index];
    AUTO_PROFILE struct profile profile = {0};
    CLEANUP(warnings_deinit) struct warnings own = {0};
    struct error *error = read_source(source, pipeline->options, &profile, &own);

    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->next_to_add != index)
        pthread_cond_wait(&pipeline->turn_changed, &pipeline->lock);
    bool has_failed = pipeline->error != NULL;
    pthread_mutex_unlock(&pipeline->lock);

    const char *name = strcmp(source, "-") == 0 ? "standard input" : source;
    if (!error && !has_failed)
        error = merger_add(&pipeline->merger, &profile, &own);
    vector_each (line, &own.lines)
        warnings_add(pipeline->warnings, "%s: %s", name, *line);

    pthread_mutex_lock(&pipeline->lock);
    if (has_failed)
        error_free(error);
    else
        pipeline->error = error_wrap(error, "%s", name);
    pipeline->next_to_add++;
    pthread_cond_broadcast(&pipeline->turn_changed);
    pthread_mutex_unlock(&pipeline->lock);
}

static void *work(void *context)
{
    struct pipeline *pipeline = context;
    for (;;) {
        pthread_mutex_lock(&pipeline->lock);
        size_t index = pipeline->error ? SIZE_MAX : pipeline->next_to_parse++;
        pthread_mutex_unlock(&pipeline->lock);
        if (index >= pipeline->sources->count)
            return NULL;
        process_source(pipeline, index);
    }
}

static size_t count_urls(const source_vector *sources)
{
    size_t count = 0;
    vector_each (source, sources)
        count += source_is_url(*source);
    return count;
}

static struct error *load_all(const source_vector *sources, const struct load_options *options,
                              struct profile *sum, struct warnings *warnings)
{
    struct pipeline pipeline = {options, sources, warnings, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    cpu_set_t processors;
    size_t wanted = sched_getaffinity(0, sizeof processors, &processors) == 0 ? (size_t)CPU_COUNT(&processors) : 1;
    /* Servers are all asked at once, so that their profiles cover the same seconds. */
    wanted += count_urls(sources);
    wanted = LESSER(LESSER(wanted, sources->count), MAX_WORKERS);
    pthread_t helpers[MAX_WORKERS];
    size_t started = 0;
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, work, &pipeline) == 0)
        started++;
    work(&pipeline);
    while (started)
        pthread_join(helpers[--started], NULL);
    struct error *error = pipeline.error ? pipeline.error : merger_finish(&pipeline.merger, sum);
    merger_deinit(&pipeline.merger);
    return error;
}

static struct error *subtract_base(struct profile *profile, const struct load_options *options,
                                   struct warnings *warnings)
{
    AUTO_PROFILE struct profile base = {0};
    TRY(load_all(&options->bases, options, &base, warnings));
    TRY(error_wrap(profiles_agree_on_types(profile, &base, warnings), "%s", options->bases.items[0]));
    if (options->normalize)
        TRY(profile_normalize(profile, &base));
    if (options->is_diff_base)
        profile_add_tag(&base, DIFF_BASE_KEY, "true");
    vector_each (value, &base.values)
        *value = (int64_t)-(uint64_t)*value;
    AUTO_MERGER struct merger merger = {0};
    TRY(merger_add(&merger, profile, warnings));
    TRY(merger_add(&merger, &base, warnings));
    return merger_finish(&merger, profile);
}

static void save_copy(const struct profile *profile, const struct load_options *options, struct warnings *warnings)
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

struct error *profile_load(struct profile *profile, const struct load_options *options, struct warnings *warnings)
{
    *profile = (struct profile){0};
    TRY(load_all(&options->sources, options, profile, warnings));
    if (options->bases.count)
        TRY(subtract_base(profile, options, warnings));
    profile_locate_binaries(profile, options->program, options->build_id, warnings);
    if (!options->no_symbols) {
        profile_symbolize(profile, options->symbolize, warnings);
        profile_demangle(profile, (enum demangle_style)options->demangle, options->symbolize.force || options->demangle != DEMANGLE_SHORT);
    }
    if (options->comment && *options->comment)
        profile_add_comment(profile, text_of(options->comment));
    if (count_urls(&options->sources) || count_urls(&options->bases))
        save_copy(profile, options, warnings);
    if (!options->parse.keep_runtime)
        profile_elide(profile, warnings);
    return NULL;
}
