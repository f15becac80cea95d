/* What `perf script` prints: a line for each sample, then an indented line for each frame. */
#include "base/regex.h"
#include "profile/formats/formats.h"
#include "profile/formats/named_stacks.h"

/* COMMAND [PID/]TID [[CPU]] TIME: [PERIOD] EVENT: [the leaf, if there is no stack] */
#define HEADER_PATTERN \
    "^(.{1,64}?)\\s+(?:(-?\\d+)/)?(-?\\d+)\\s+(?:\\[\\d+\\]\\s+)?\\d+\\.\\d+:" \
    "(?:\\s+(\\d+)(?=\\s))?(?:\\s+(\\S+):(?!\\S))?(.*)$"

enum {
    GROUP_COMMAND = 1,
    GROUP_PID,
    GROUP_TID,
    GROUP_PERIOD,
    GROUP_EVENT,
    GROUP_REST
};

static bool is_perf_script(struct lines lines)
{
    AUTO_REGEX struct regex *header = regex_create_fixed(HEADER_PATTERN);
    return regex_matches(header, lines.line);
}

static bool is_header(struct regex *header, const struct lines *lines)
{
    return text_contains(lines->line, ":") && regex_matches(header, lines->line);
}

/* The sample type that the event of the last header counts in. */
static struct value_type event_type(struct profile *profile, const struct regex *header)
{
    struct text event = regex_group(header, GROUP_EVENT);
    struct text name;
    struct text modifiers;
    if (text_split_last(event, ':', &name, &modifiers) && modifiers.length < 6 &&
        strspn(modifiers.start, "ukhpPGHSDIWe") >= modifiers.length)
        event = name;
    bool is_time = regex_group(header, GROUP_PERIOD).length &&
                   (text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock"));
    if (is_time)
        return (struct value_type){profile_intern(profile, "cpu"),
                                   profile_intern(profile, "nanoseconds")};
    return (struct value_type){profile_intern_text(profile, event.length ? event : TEXT("events")),
                               profile_intern(profile, "count")};
}

static size_t type_index(struct profile *profile, struct value_type type)
{
    for (size_t i = 1; i < profile->sample_types.count; i++)
        if (profile->sample_types.items[i].type == type.type)
            return i;
    vector_push(&profile->sample_types, type);
    return profile->sample_types.count - 1;
}

/* "ADDRESS SYMBOL+0x1f (BINARY)" */
static bool read_frame(struct named_stacks *stacks, struct text line)
{
    struct profile *profile = stacks->builder.profile;
    struct location location = {.mapping = NO_MAPPING};
    struct text word = scan_word(&line);
    if (!scan_hex(&word, &location.address) || word.length)
        return false;
    struct text binary = TEXT("");
    struct text rest;
    line.length -= text_ends_with(line, " (deleted))") ? strlen(" (deleted)") : 0;
    if (text_split_last(line, '(', &rest, &binary) && text_ends_with(rest, " ") && binary.length) {
        line = rest;
        binary.length--;
    } else {
        binary.length = 0;
    }
    struct text symbol = text_trim(line);
    struct text offset;
    if (text_split_last(symbol, '+', &rest, &offset) && text_starts_with(offset, "0x"))
        symbol = rest;
    if (binary.length && !text_is(binary, "[unknown]") && !text_is(binary, "inlined"))
        location.mapping = builder_mapping(
            &stacks->builder,
            (struct mapping){.file = profile_intern_text(profile, binary), .has_functions = true});
    string_id name = text_is(symbol, "[unknown]") ? 0 : profile_intern_text(profile, symbol);
    named_stacks_add_frame(stacks, (struct function){.name = name, .system_name = name}, 0,
                           location);
    return true;
}

static void add_id_label(struct named_stacks *stacks, const char *key, struct text digits)
{
    int64_t id;
    if (scan_integer(&digits, &id) && id > 0)
        vector_push(&stacks->labels,
                    {.key = profile_intern(stacks->builder.profile, key), .number = id});
}

/* Leaves `lines` at the next header, or at the end. */
static struct error *read_sample(struct named_stacks *stacks, struct regex *header,
                                 struct lines *lines)
{
    struct profile *profile = stacks->builder.profile;
    int64_t values[PROFILE_MAX_SAMPLE_TYPES] = {1};
    int64_t *period = &values[type_index(profile, event_type(profile, header))];
    struct text digits = regex_group(header, GROUP_PERIOD);
    *period = 1;
    if (digits.length && !scan_integer(&digits, period))
        return lines_unexpected(lines, "a period below 2^63");
    named_stacks_add_label(stacks, "thread", regex_group(header, GROUP_COMMAND));
    add_id_label(stacks, "pid", regex_group(header, GROUP_PID));
    add_id_label(stacks, "tid", regex_group(header, GROUP_TID));
    struct text leaf = regex_group(header, GROUP_REST);
    while (lines_next(lines) && !is_header(header, lines))
        /* With -F +srcline or +insn, other indented lines follow a frame. */
        if (!is_comment(lines->line) && !read_frame(stacks, lines->line) && !lines->is_indented)
            return lines_unexpected(lines, "a sample or a frame of perf script");
    if (!stacks->frames.count)
        read_frame(stacks, leaf);
    named_stacks_add_sample(stacks, values);
    return NULL;
}

static struct error *read_perf_script(struct profile *profile, struct lines lines)
{
    AUTO_REGEX struct regex *header = regex_create_fixed(HEADER_PATTERN);
    profile_add_sample_type(profile, "samples", "count");
    for (struct lines ahead = lines; ahead.line.length; lines_next(&ahead))
        if (is_header(header, &ahead) &&
            type_index(profile, event_type(profile, header)) == PROFILE_MAX_SAMPLE_TYPES)
            return error_new("more kinds of event than the limit of %d",
                             PROFILE_MAX_SAMPLE_TYPES - 1);
    AUTO_NAMED_STACKS struct named_stacks stacks = {.builder = {profile}};
    while (is_header(header, &lines))
        TRY(read_sample(&stacks, header, &lines));
    TRY(regex_check(header));
    profile_guess_main_mapping(profile);
    return named_stacks_check(&stacks);
}

const struct text_format perf_script_format = {
    .recognises = is_perf_script, .read = read_perf_script, .has_header = false};
