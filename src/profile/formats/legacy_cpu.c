#include <inttypes.h>

#include "base/cursor.h"
#include "base/regex.h"
#include "profile/formats/formats.h"
#include "profile/formats/legacy.h"

/* The file is a run of machine words, in the size and byte order of the machine that wrote it. */
struct words {
    struct cursor cursor;
    unsigned size;
    bool is_big_endian;
    bool is_java;
    uint64_t period_us;
};

static uint64_t next_word(struct words *words)
{
    uint64_t word = words->size == 8 ? cursor_u64(&words->cursor) : cursor_u32(&words->cursor);
    return words->is_big_endian ? __builtin_bswap64(word) >> (64 - 8 * words->size) : word;
}

/* The header is 0, 3, a version, the period, and 0. */
static bool read_header(struct text bytes, struct words *words)
{
    for (unsigned layout = 0; layout < 4; layout++) {
        *words = (struct words){.cursor = cursor_over(bytes.start, bytes.length),
                                .size = layout < 2 ? 4 : 8,
                                .is_big_endian = layout % 2};
        uint64_t header[5];
        for (size_t i = 0; i < COUNT_OF(header); i++)
            header[i] = next_word(words);
        words->is_java = header[2] == 1;
        words->period_us = header[3];
        if (!words->cursor.failed && !header[0] && header[1] == 3 && header[2] <= 1 && header[3] &&
            header[3] <= INT32_MAX && !header[4])
            return true;
    }
    return false;
}

bool cpu_binary_recognises(struct text bytes)
{
    return read_header(bytes, &(struct words){0});
}

/* Each record is a count, a depth and the addresses. One with the count 0 ends the list. */
static struct error *read_samples(struct legacy *legacy, struct words *words,
                                  struct warnings *warnings)
{
    while (cursor_left(&words->cursor)) {
        uint64_t count = next_word(words);
        uint64_t depth = next_word(words);
        if (words->cursor.failed || depth > cursor_left(&words->cursor) / words->size ||
            count > INT64_MAX)
            return error_new("the CPU profile is cut short or damaged");
        for (uint64_t i = 0; i < depth; i++)
            vector_push(&legacy->addresses, next_word(words) - (i > 0 && !words->is_java));
        if (!count && depth == 1 && !vector_last(&legacy->addresses))
            return NULL;
        int64_t *values = legacy_add_sample(legacy);
        values[0] = (int64_t)count;
        values[1] = legacy_multiply(legacy, values[0], legacy->profile->period);
    }
    warnings_add(warnings, "the CPU profile has no end marker, and may be incomplete");
    return NULL;
}

/* A program with one hot function also has one caller in every stack, and that must stay. */
static bool may_be_handler(uint64_t address, struct text memory_map)
{
    AUTO_PROFILE struct profile map;
    profile_init(&map);
    legacy_read_memory_map(&map, memory_map);
    AUTO_REGEX struct regex *handlers =
        regex_create_fixed("lib(c|pthread|profiler|tcmalloc\\w*)[-.][^/]*$");
    vector_each (mapping, &map.mappings)
        if (mapping->file && address >= mapping->start && address < mapping->limit)
            return regex_matches(handlers, profile_text(&map, mapping->file));
    return true;
}

/* Old profilers left their own signal handler as the second frame of nearly every stack. */
static bool drop_handler_frame(struct legacy *legacy, struct text memory_map,
                               struct warnings *warnings)
{
    struct profile *profile = legacy->profile;
    CLEANUP(map_deinit) struct map callers = {0};
    size_t nearly_all = profile->samples.count - profile->samples.count / 32;
    vector_each (sample, &profile->samples) {
        if (sample->depth < 2)
            continue;
        uint64_t caller = legacy->addresses.items[sample->first_frame + 1];
        if (++map_insert(&callers, caller)->number < nearly_all)
            continue;
        if (!may_be_handler(caller, memory_map))
            return false;
        vector_each (each, &profile->samples)
            if (each->depth > 1 && legacy->addresses.items[each->first_frame + 1] == caller)
                legacy_drop_caller(legacy, each);
        warnings_add(warnings,
                     "0x%" PRIx64 " is the caller in nearly every stack, so it is taken "
                     "for the profiler's signal handler and hidden; -runtime shows it",
                     caller);
        return true;
    }
    return false;
}

struct error *cpu_binary_read(struct profile *profile, struct text bytes,
                              const struct parse_options *options, struct warnings *warnings)
{
    struct words words;
    read_header(bytes, &words);
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    profile_set_period(profile, "cpu", "nanoseconds", (int64_t)words.period_us * 1000);
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    TRY(read_samples(&legacy, &words, warnings));
    struct text rest = cursor_text(words.cursor);
    if (memchr(rest.start, '\0', rest.length))
        return error_new("binary data follows the CPU profile; give each profile as its own file");
    if (words.is_java)
        return legacy_finish_java(&legacy, lines_of(rest), ELIDE_PROFILER);
    /* The handler, then the kernel's trampoline. */
    if (!options->keep_runtime && drop_handler_frame(&legacy, rest, warnings))
        drop_handler_frame(&legacy, rest, warnings);
    legacy_drop_repeated_leaves(&legacy);
    return legacy_finish(&legacy, rest, ELIDE_PROFILER);
}
