/* The text profiles that count stacks: Go's goroutine and threadcreate, and C++'s threadz. */
#include "profile/formats/formats.h"
#include "profile/formats/legacy.h"

static void count_in(struct profile *profile, struct text type)
{
    AUTO_FREE char *name = copy_prefix(type.start, type.length);
    profile_add_sample_type(profile, name, "count");
    profile_set_period(profile, name, "count", 1);
}

/* "goroutine profile: total 10" */
static bool is_go_count(struct lines lines)
{
    int64_t total;
    scan_word(&lines.line);
    return scan_literal(&lines.line, "profile: total ") && scan_integer(&lines.line, &total);
}

static struct error *read_go_count(struct profile *profile, struct lines lines)
{
    count_in(profile, scan_word(&lines.line));
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    while (lines_next(&lines) && !text_starts_with(lines.line, "---")) {
        struct text line = lines.line;
        int64_t count;
        if (scan_literal(&line, "#"))
            continue;
        if (!scan_integer(&line, &count) || !scan_literal(&line, "@") ||
            !legacy_scan_stack(&legacy, line, -1))
            return lines_unexpected(&lines, "\"COUNT @ ADDRESSES\"");
        legacy_read_go_comments(&legacy, &lines);
        *legacy_add_sample(&legacy) = count;
    }
    return legacy_finish(&legacy, legacy_find_memory_map(lines), ELIDE_PROFILER);
}

static bool starts_thread(struct text line)
{
    return text_starts_with(line, "--- Thread ");
}

static bool is_threadz(struct lines lines)
{
    return text_starts_with(lines.line, "--- threadz ") || starts_thread(lines.line);
}

/* Leaves `lines` at the next "---" line. Every address on the way is a frame. */
static void read_thread(struct legacy *legacy, struct lines *lines)
{
    bool repeats = false;
    while (lines_next(lines) && !text_starts_with(lines->line, "---")) {
        repeats |= text_contains(lines->line, "same as previous thread");
        struct text before;
        uint64_t address;
        for (struct text rest = lines->line; text_split(rest, "0x", &before, &rest);)
            if (scan_hex(&rest, &address))
                vector_push(&legacy->addresses,
                            address - (legacy->addresses.count > legacy->stack_start));
    }
    if (repeats)
        legacy->addresses.count = legacy->stack_start;
    if (legacy->addresses.count > legacy->stack_start)
        *legacy_add_sample(legacy) = 1;
    else if (legacy->profile->samples.count)
        vector_last(&legacy->profile->values)++;
}

static struct error *read_threadz(struct profile *profile, struct lines lines)
{
    count_in(profile, TEXT("thread"));
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    if (!starts_thread(lines.line))
        while (lines_next(&lines) && *lines.line.start != '-' &&
               !legacy_starts_memory_map(lines.line))
            continue;
    while (starts_thread(lines.line))
        read_thread(&legacy, &lines);
    if (lines.line.length && !legacy_starts_memory_map(lines.line) &&
        !text_starts_with(lines.line, "---- no stack trace for"))
        return lines_unexpected(&lines, "\"--- Thread\"");
    legacy_drop_repeated_leaves(&legacy);
    return legacy_finish(&legacy, legacy_find_memory_map(lines), ELIDE_PROFILER);
}

const struct text_format go_count_format = {
    .recognises = is_go_count, .read = read_go_count, .has_header = true};
const struct text_format threadz_format = {
    .recognises = is_threadz, .read = read_threadz, .has_header = false};
