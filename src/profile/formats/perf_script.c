/* What `perf script` prints: a line for each sample, then an indented line for each frame. */
#include "profile/formats/formats.h"
#include "profile/formats/named_stacks.h"
#include "profile/formats/perf_header.h"

/* How samples begin, which is the same throughout a file. */
enum style {
    NOT_PERF_SCRIPT,
    TIMED,
    UNTIMED_WITH_STACKS,
    UNTIMED_LEAVES, /* a line each */
    BARE_STACKS,    /* with only a blank line between them */
};

static bool is_skipped(const struct lines *lines)
{
    return is_comment(lines->line) ||
           (!perf_line_is_frame(lines) && perf_line_is_side_band(lines->line));
}

/* A record that is no sample may have further lines, which are indented with tabs. */
static void skip_to_sample(struct lines *lines)
{
    for (bool is_in_record = false; lines->line.length; lines_next(lines)) {
        bool continues = is_in_record && lines->indent && lines->line.start[-1] == '\t';
        if (!continues && !is_skipped(lines))
            return;
        is_in_record = continues || !is_comment(lines->line);
    }
}

static enum style find_style(struct lines lines)
{
    skip_to_sample(&lines);
    if (perf_line_is_frame(&lines))
        return BARE_STACKS;
    struct perf_header header = perf_header_read(&lines);
    /* The first stacks may be empty. */
    for (int i = 0; i < 8 && lines_next(&lines) && !header.has_aligned_leaf; i++)
        if (perf_line_is_frame(&lines))
            return header.time.length ? TIMED : UNTIMED_WITH_STACKS;
    if (header.time.length && (header.tid.length || header.has_aligned_leaf))
        return TIMED;
    return header.has_aligned_leaf ? UNTIMED_LEAVES : NOT_PERF_SCRIPT;
}

static bool is_perf_script(struct lines lines)
{
    return find_style(lines) != NOT_PERF_SCRIPT;
}

struct script {
    enum style style;
    struct perf_header first;
    struct lines lines;
    struct named_stacks stacks;
};

/* Whether the current line begins a sample. */
static bool read_header(const struct script *script, const struct lines *lines,
                        struct perf_header *header)
{
    *header = (struct perf_header){0};
    if (perf_line_is_frame(lines) || is_skipped(lines) || script->style == BARE_STACKS ||
        (script->style == TIMED && !text_contains(lines->line, ":")))
        return false;
    *header = perf_header_read(lines);
    if (script->style == TIMED)
        return header->time.length;
    if (script->style == UNTIMED_LEAVES)
        return header->has_aligned_leaf;
    const struct perf_header *first = &script->first;
    if (first->tid.length || first->event.length || first->period.length)
        return !header->tid.length == !first->tid.length &&
               !header->event.length == !first->event.length;
    struct lines next = *lines;
    return !lines->indent && lines_next(&next) && perf_line_is_frame(&next);
}

/* The sample type that the event of a header counts in. */
static struct value_type event_type(struct profile *profile, const struct perf_header *header)
{
    struct text event = header->event;
    struct text name;
    struct text modifiers;
    if (event.length && text_split_last(event, ':', &name, &modifiers) && modifiers.length < 6 &&
        strspn(modifiers.start, "ukhpPGHSDIWe") >= modifiers.length)
        event = name;
    bool is_time = header->period.length &&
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

/* Leaves the lines at the next sample, or at the end. */
static struct error *read_sample(struct script *script)
{
    struct named_stacks *stacks = &script->stacks;
    struct profile *profile = stacks->builder.profile;
    struct lines *lines = &script->lines;
    struct perf_header header, next;
    if (!read_header(script, lines, &header) &&
        !(script->style == BARE_STACKS && read_frame(stacks, lines->line)))
        return lines_unexpected(lines, "a sample of perf script");
    int64_t values[PROFILE_MAX_SAMPLE_TYPES] = {1};
    int64_t *period = &values[type_index(profile, event_type(profile, &header))];
    *period = 1;
    if (header.period.length && !scan_integer(&header.period, period))
        return lines_unexpected(lines, "a period below 2^63");
    named_stacks_add_label(stacks, "thread", header.command);
    add_id_label(stacks, "pid", header.pid);
    add_id_label(stacks, "tid", header.tid);
    for (size_t previous = lines->number; lines_next(lines); previous = lines->number) {
        if (is_comment(lines->line))
            continue;
        if (is_skipped(lines) || read_header(script, lines, &next) ||
            (script->style == BARE_STACKS && lines->number > previous + 1))
            break;
        /* With -F +srcline or +insn, other indented lines follow a frame. */
        if (!lines->indent || perf_line_is_frame(lines) ||
            (script->style == TIMED && !header.has_aligned_leaf))
            if (!read_frame(stacks, lines->line) && !lines->indent)
                return lines_unexpected(lines, "a sample or a frame of perf script");
    }
    if (!stacks->frames.count && header.leaf.length)
        read_frame(stacks, header.leaf);
    named_stacks_add_sample(stacks, values);
    skip_to_sample(lines);
    return NULL;
}

static struct error *read_samples(struct script *script)
{
    struct profile *profile = script->stacks.builder.profile;
    profile_add_sample_type(profile, "samples", "count");
    struct perf_header header = {0};
    for (struct lines ahead = script->lines; ahead.line.length; lines_next(&ahead))
        if ((read_header(script, &ahead, &header) || script->style == BARE_STACKS) &&
            type_index(profile, event_type(profile, &header)) == PROFILE_MAX_SAMPLE_TYPES)
            return error_new("more kinds of event than the limit of %d",
                             PROFILE_MAX_SAMPLE_TYPES - 1);
    while (script->lines.line.length)
        TRY(read_sample(script));
    profile_guess_main_mapping(profile);
    return named_stacks_check(&script->stacks);
}

static struct error *read_perf_script(struct profile *profile, struct lines lines)
{
    skip_to_sample(&lines);
    struct script script = {.style = find_style(lines),
                            .first = perf_header_read(&lines),
                            .lines = lines,
                            .stacks = {.builder = {profile}}};
    struct error *error = read_samples(&script);
    named_stacks_deinit(&script.stacks);
    return error;
}

const struct text_format perf_script_format = {
    .recognises = is_perf_script, .read = read_perf_script, .has_header = false};
