/* The contention profiles of C++ and of Go with debug=1; and Java's, which are laid out alike. */
#include "base/clock.h"
#include "profile/formats/formats.h"
#include "profile/formats/legacy.h"

enum {
    JAVA_HEAP_PERIOD = 512 << 10
};

struct attributes {
    int64_t cycles_per_second;
    int64_t period; /* -1 if it is not given */
    struct text resolution;
};

/* Reads the "NAME = VALUE" lines after the first, and leaves `lines` at the last of them. */
static struct error *read_attributes(struct legacy *legacy, struct lines *lines,
                                     struct attributes *attributes)
{
    *attributes = (struct attributes){.period = -1, .resolution = TEXT("")};
    struct text name;
    struct text value;
    for (struct lines ahead = *lines;
         lines_next(&ahead) && text_split(ahead.line, "=", &name, &value); *lines = ahead) {
        name = text_trim(name);
        int64_t number = 0;
        if (text_is(name, "resolution"))
            attributes->resolution = text_trim(value);
        else if (text_is(name, "format") || text_starts_with(name, "#"))
            continue;
        else if (!scan_integer(&value, &number) || !scan_end(&value) || number < 0)
            return lines_unexpected(&ahead, "a whole number");
        else if (text_is(name, "cycles/second"))
            attributes->cycles_per_second = number;
        else if (text_is(name, "sampling period"))
            attributes->period = number;
        else if (text_is(name, "ms since reset"))
            legacy->profile->duration_ns = legacy_multiply(legacy, number, MILLISECOND);
        else if (!text_is(name, "discarded samples"))
            return lines_unexpected(&ahead, "a known attribute");
    }
    return NULL;
}

/* "AMOUNT COUNT @ ADDRESSES" */
static bool scan_sample(struct legacy *legacy, struct text line, int adjustment, int64_t *count,
                        int64_t *amount)
{
    return scan_integer(&line, amount) && scan_integer(&line, count) && scan_literal(&line, "@") &&
           legacy_scan_stack(legacy, line, adjustment);
}

static bool is_contention(struct lines lines)
{
    return text_starts_with(lines.line, "--- contention") ||
           text_starts_with(lines.line, "--- mutex:");
}

static struct error *read_contention(struct profile *profile, struct lines lines)
{
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    struct attributes attributes;
    TRY(read_attributes(&legacy, &lines, &attributes));
    int64_t period = attributes.period < 0 ? 1 : attributes.period;
    profile_set_period(profile, "contentions", "count", period);
    profile_add_sample_type(profile, "contentions", "count");
    profile_add_sample_type(profile, "delay", "nanoseconds");
    while (lines_next(&lines) && !text_starts_with(lines.line, "---")) {
        int64_t count;
        int64_t delay;
        if (text_starts_with(lines.line, "#"))
            continue;
        if (!scan_sample(&legacy, lines.line, -1, &count, &delay))
            return lines_unexpected(&lines, "\"CYCLES COUNT @ ADDRESSES\"");
        if (period && attributes.cycles_per_second)
            delay = legacy_truncate(&legacy, (double)delay * (double)period /
                                                 ((double)attributes.cycles_per_second / 1e9));
        legacy_read_go_comments(&legacy, &lines);
        int64_t *values = legacy_add_sample(&legacy);
        values[0] = legacy_multiply(&legacy, count, GREATER(period, 1));
        values[1] = delay;
    }
    return legacy_finish(&legacy, legacy_find_memory_map(lines), ELIDE_LOCKS);
}

static bool is_java(struct lines lines)
{
    if (!text_is(lines.line, "--- heapz 1 ---") && !text_is(lines.line, "--- contentionz 1 ---"))
        return false;
    while (lines_next(&lines) && text_contains(lines.line, "="))
        if (text_starts_with(lines.line, "format") && text_ends_with(lines.line, "java"))
            return true;
    return false;
}

static struct error *read_java(struct profile *profile, struct lines lines)
{
    bool is_heap = text_contains(lines.line, "heapz");
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    struct attributes attributes;
    TRY(read_attributes(&legacy, &lines, &attributes));
    AUTO_FREE char *unit = copy_prefix(attributes.resolution.start, attributes.resolution.length);
    profile_add_sample_type(profile, is_heap ? "inuse_objects" : "contentions", "count");
    profile_add_sample_type(profile, is_heap ? "inuse_space" : "delay", unit);
    if (attributes.period >= 0)
        profile_set_period(profile, "contentions", "count", attributes.period);

    for (struct lines ahead = lines; lines_next(&ahead) && !text_starts_with(ahead.line, "0x");
         lines = ahead) {
        int64_t values[2];
        if (!scan_sample(&legacy, ahead.line, 0, &values[0], &values[1]) || (is_heap && !values[0]))
            return lines_unexpected(&ahead, "\"AMOUNT COUNT @ ADDRESSES\"");
        if (is_heap) {
            legacy_label_size(&legacy, values[1] / values[0]);
            legacy_unsample(&legacy, values, JAVA_HEAP_PERIOD);
        }
        int64_t *sample = legacy_add_sample(&legacy);
        for (size_t i = 0; i < COUNT_OF(values); i++)
            sample[i] = legacy_multiply(&legacy, values[i], GREATER(profile->period, 1));
    }
    return legacy_finish_java(&legacy, lines, is_heap ? ELIDE_ALLOCATOR : ELIDE_LOCKS);
}

/* "NAME (FILE:LINE)", "NAME (LIBRARY)", or just a name. */
static void name_java_address(struct legacy *legacy, uint64_t address, struct text text)
{
    struct text name = text_contains(text, "generated stub/JIT") ? TEXT("STUB") : text;
    struct text file = TEXT("");
    struct text before;
    struct text after;
    int64_t line = 0;
    if (text_ends_with(text, ")") && text_split_last(text, '(', &before, &after) &&
        text_ends_with(before, " ")) {
        name = text_trim(before);
        file = (struct text){after.start, after.length - 1};
        if (text_split_last(file, ':', &before, &after) && scan_integer(&after, &line))
            file = before;
        else
            text_split_last(file, '/', &before, &file);
    }
    legacy_name_address(legacy, address, name, file, GREATER(line, 0));
}

struct error *legacy_finish_java(struct legacy *legacy, struct lines lines,
                                 enum legacy_elision elision)
{
    for (uint64_t address; lines_next(&lines);)
        if (scan_literal(&lines.line, "0x") && scan_hex(&lines.line, &address))
            name_java_address(legacy, address, text_trim(lines.line));
    TRY(legacy_finish(legacy, TEXT(""), elision));
    /* Java's addresses only number the frames. */
    legacy->profile->mappings.count = 0;
    vector_each (location, &legacy->profile->locations) {
        location->address = 0;
        location->mapping = NO_MAPPING;
    }
    return NULL;
}

const struct text_format contention_format = {
    .recognises = is_contention, .read = read_contention, .has_header = true};
const struct text_format java_format = {
    .recognises = is_java, .read = read_java, .has_header = true};
