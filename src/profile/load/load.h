/* From the sources on a command line to the one profile that reports are made of. */
#pragma once

#include <pthread.h>

#include "base/file.h"
#include "base/map.h"
#include "profile/binaries.h"
#include "profile/formats/parse.h"
#include "profile/load/fetch.h"
#include "symbols/demangle.h"

typedef VECTOR(const char *) source_vector;

/*
 * Keeps what was read, so that loading again needs no pipe or server a second time. Files are
 * copied too while they are small, and then read the same whatever becomes of them.
 */
struct source_cache {
    pthread_mutex_t lock;
    struct map inputs; /* each a cached_source, by the address of the source's name */
    size_t copied_size;
    bool serves_ranges; /* many will be asked for, so it keeps what gives them quickly */
    bool is_filled;
};

#define SOURCE_CACHE_INITIALIZER \
    { \
        PTHREAD_MUTEX_INITIALIZER \
    }

struct load_options {
    source_vector sources; /* files, URLs, or "-" for standard input */
    source_vector bases;
    bool is_diff_base; /* percentages are of the base */
    bool normalize;
    bool shows_no_tags; /* the report neither has them nor filters by them */
    struct parse_options parse;
    struct fetch_options fetch;

    const char *program;
    const char *build_id;
    bool no_symbols;
    struct symbolize_options symbolize;
    int demangle; /* an enum demangle_style */
    const char *comment;

    struct source_cache *cache;         /* or NULL */
    void (*announce)(const char *line); /* called from any thread */
};

/* Initialises the profile, also on failure. */
struct error *profile_load(struct profile *profile, const struct load_options *options,
                           struct warnings *warnings);

/* After a load. NULL unless the sources, less the bases, are the files of one recording. */
const struct input *source_cache_recording(const struct source_cache *cache,
                                           const struct load_options *options);
void source_cache_deinit(struct source_cache *cache);
