/*
 * The stack-profile model: profile.proto's, held in flat arrays. Every format is read into it and
 * validated once; after that each index is in range and no sum of values can overflow.
 */
#pragma once

#include "base/error.h"
#include "base/string_table.h"

#define NO_MAPPING UINT32_MAX

enum {
    PROFILE_MAX_SAMPLE_TYPES = 256,
    PROFILE_MAX_INLINE_DEPTH = 4096,
    PROFILE_MAX_LABELS = 4096, /* of one sample */
    PROFILE_MAX_DEPTH = 1 << 20,
    PROFILE_MAX_FRAMES = 1 << 28, /* of all stacks together */
    PROFILE_MAX_INLINED_FRAMES = 1 << 30,
    PROFILE_MAX_ENTRIES = 1 << 25, /* of samples, locations, functions and so on, each */
};

struct value_type {
    string_id type;
    string_id unit;
};

struct mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    string_id file;
    string_id build_id;
    uint64_t source_id; /* its number in the file that it came from, or 0 */
    bool has_functions;
    bool has_filenames;
    bool has_line_numbers;
    bool has_inline_frames;
    bool is_users_choice; /* the user said which file it is, or where to look for it */
};

struct function {
    string_id name;
    string_id system_name;
    string_id file;
    int64_t start_line;
};

struct line {
    uint32_t function;
    int64_t line;
    int64_t column;
};

struct location {
    uint64_t address;
    uint64_t source_id;
    uint32_t mapping;
    uint32_t first_line; /* the innermost inlined function comes first */
    uint32_t line_count;
    bool is_folded;
};

/* A string label if it has `text`, and otherwise a number. */
struct label {
    string_id key;
    string_id text;
    string_id unit;
    int64_t number;
};

/* Sorted by key. Samples with the same labels share a set. */
struct label_set {
    uint32_t first;
    uint32_t count;
};

struct sample {
    uint32_t first_frame; /* the leaf. No two samples share frames */
    uint32_t depth;
    uint32_t label_set; /* 0 is the empty one */
};

typedef VECTOR(struct label) label_vector;
typedef VECTOR(struct line) line_vector;

struct profile {
    struct string_table strings;
    VECTOR(struct value_type) sample_types;
    string_id default_sample_type;
    struct value_type period_type;
    int64_t period;
    int64_t heap_period; /* of a recording that has heap samples, whatever `period` is of */
    int64_t time_ns;
    int64_t duration_ns;
    string_id drop_frames;
    string_id keep_frames;
    string_id doc_url;
    u32_vector comments;
    /* Of recordings. Arguments can hold passwords, so only -comments shows these. */
    u32_vector command_lines;

    VECTOR(struct mapping) mappings; /* the main program's first */
    VECTOR(struct function) functions;
    line_vector lines;
    VECTOR(struct location) locations;
    label_vector labels;
    VECTOR(struct label_set) label_sets;
    struct id_index label_set_index;
    VECTOR(struct sample) samples;
    u32_vector frames; /* locations */
    i64_vector values; /* for each sample, one of each type */
};

#define AUTO_PROFILE CLEANUP(profile_deinit)

void profile_init(struct profile *profile);
/* The original must outlive the copy. */
void profile_init_copy(struct profile *copy, const struct profile *profile);
/* Also takes a zeroed profile, and leaves one. */
void profile_deinit(struct profile *profile);
/* Checks the limits, and that the values of each type can be summed. */
struct error *profile_validate(const struct profile *profile);

void profile_add_sample_type(struct profile *profile, const char *type, const char *unit);
void profile_set_period(struct profile *profile, const char *type, const char *unit,
                        int64_t period);
/* A repeated comment is kept once. */
void profile_add_comment(struct profile *profile, struct text comment);
/* Likewise. */
void profile_add_command_line(struct profile *profile, struct text command_line);
/* Sorts the labels, which must not be the profile's own array. */
uint32_t profile_add_label_set(struct profile *profile, struct label *labels, size_t count);
uint32_t profile_add_location(struct profile *profile, struct location location,
                              const struct line *lines);
/* Returns the new sample's values, zeroed. `frames` must not be the profile's own array. */
int64_t *profile_add_sample(struct profile *profile, const uint32_t *frames, size_t depth,
                            uint32_t label_set);
/* Swaps the mapping with the first. */
void profile_make_main_mapping(struct profile *profile, uint32_t mapping);
/* For formats that do not say: the first that is neither a library nor the kernel's. */
void profile_guess_main_mapping(struct profile *profile);
/* Keeps the samples for which `keep` returns true. It may shorten their stacks. */
void profile_keep_samples(struct profile *profile,
                          bool (*keep)(void *context, struct profile *, struct sample *),
                          void *context);
/* Takes an index or a name, or NULL for the default. */
struct error *profile_find_sample_type(const struct profile *profile, const char *wanted,
                                       size_t *index);

static inline const char *profile_string(const struct profile *profile, string_id id)
{
    return string_table_get(&profile->strings, id);
}

static inline struct text profile_text(const struct profile *profile, string_id id)
{
    return string_table_text(&profile->strings, id);
}

static inline string_id profile_intern(struct profile *profile, const char *string)
{
    return string_table_intern(&profile->strings, string);
}

static inline string_id profile_intern_text(struct profile *profile, struct text text)
{
    return string_table_add(&profile->strings, text);
}

static inline uint32_t *sample_frames(const struct profile *profile, const struct sample *sample)
{
    return profile->frames.items + sample->first_frame;
}

static inline int64_t *sample_values(const struct profile *profile, const struct sample *sample)
{
    return profile->values.items +
           (size_t)(sample - profile->samples.items) * profile->sample_types.count;
}

static inline bool sample_is_zero(const struct profile *profile, const struct sample *sample)
{
    for (size_t i = 0; i < profile->sample_types.count; i++)
        if (sample_values(profile, sample)[i])
            return false;
    return true;
}

static inline struct line *location_lines(const struct profile *profile,
                                          const struct location *location)
{
    return profile->lines.items + location->first_line;
}

static inline const struct function *line_function(const struct profile *profile,
                                                   const struct line *line)
{
    return &profile->functions.items[line->function];
}

/* The path of its binary, or the empty string. */
static inline string_id location_file(const struct profile *profile,
                                      const struct location *location)
{
    return location->mapping == NO_MAPPING ? 0 : profile->mappings.items[location->mapping].file;
}

/* Can be walked with vector_each. */
struct label_list {
    const struct label *items;
    size_t count;
};

static inline struct label_list profile_labels(const struct profile *profile, uint32_t label_set)
{
    struct label_set set = profile->label_sets.items[label_set];
    return (struct label_list){profile->labels.items + set.first, set.count};
}

/* A key may have several values. Whether this is the last of them. */
static inline bool label_ends_key(struct label_list labels, const struct label *label)
{
    return label == &vector_last(&labels) || label[1].key != label->key ||
           !label[1].text != !label->text;
}
