#include <limits.h>

#include "base/buffer.h"
#include "profile/formats/legacy.h"

enum {
    MAX_VARIABLES = 16
};

/* Where a program that is not position-independent is linked. */
enum {
    USUAL_PROGRAM_START = 0x400000
};

bool legacy_starts_memory_map(struct text line)
{
    return text_contains(line, "MAPPED_LIBRARIES:") || text_contains(line, "--- Memory map: ---");
}

struct text legacy_find_memory_map(struct lines lines)
{
    while (!legacy_starts_memory_map(lines.line) && lines_next(&lines))
        continue;
    return lines.rest;
}

static bool consists_of(struct text word, const char *characters)
{
    for (size_t i = 0; i < word.length; i++)
        if (!word.start[i] || !strchr(characters, word.start[i]))
            return false;
    return word.length > 0;
}

/* "OFFSET MAJOR:MINOR INODE", as in /proc/PID/maps. */
static bool scan_kernel_columns(struct text *text, uint64_t *offset)
{
    struct text rest = *text;
    uint64_t numbers[4];
    if (!scan_hex(&rest, &numbers[0]) || !scan_hex(&rest, &numbers[1]) ||
        !scan_literal(&rest, ":") || !scan_hex(&rest, &numbers[2]) || !scan_hex(&rest, &numbers[3]))
        return false;
    *offset = numbers[0];
    *text = rest;
    return true;
}

/* A line of /proc/PID/maps, or the short form: "START-END: PATH (@OFFSET) BUILD-ID". */
static bool parse_code_mapping(struct profile *profile, struct text line, struct mapping *mapping)
{
    *mapping = (struct mapping){0};
    if (!scan_hex(&line, &mapping->start))
        return false;
    scan_literal(&line, "-");
    if (!scan_hex(&line, &mapping->limit))
        return false;
    scan_literal(&line, ":");
    struct text after_permissions = line;
    struct text permissions = scan_word(&after_permissions);
    if (consists_of(permissions, "-rwxps")) {
        if (!text_contains(permissions, "x"))
            return false;
        line = after_permissions;
    }
    if (scan_kernel_columns(&line, &mapping->file_offset)) {
        line.length -= text_ends_with(line, " (deleted)") ? strlen(" (deleted)") : 0;
        mapping->file = profile_intern_text(profile, text_trim(line));
        return true;
    }
    mapping->file = profile_intern_text(profile, scan_word(&line));
    if (scan_literal(&line, "(@") && scan_hex(&line, &mapping->file_offset))
        scan_literal(&line, ")");
    struct text build_id = scan_word(&line);
    if (consists_of(build_id, "0123456789abcdefABCDEF"))
        mapping->build_id = profile_intern_text(profile, build_id);
    return true;
}

static bool agree(string_id a, string_id b)
{
    return !a || !b || a == b;
}

/* One mapping shows as two after a part of it was given huge pages or other permissions. */
static bool extend(struct mapping *last, const struct mapping *next)
{
    if (last->limit != next->start || !agree(last->file, next->file) ||
        !agree(last->build_id, next->build_id) ||
        (last->file_offset && next->file_offset &&
         last->file_offset + (last->limit - last->start) != next->file_offset))
        return false;
    last->limit = next->limit;
    last->file = next->file ? next->file : last->file;
    last->build_id = next->build_id ? next->build_id : last->build_id;
    return true;
}

/* "NAME=VALUE" in a map defines $NAME for the lines after it. */
struct variables {
    struct {
        char *reference;
        char *value;
    } items[MAX_VARIABLES];
    size_t count;
};

static struct text expand(const struct variables *variables, struct text line,
                          struct buffer *expanded)
{
    struct text before;
    struct text after;
    for (size_t i = 0; i < variables->count; i++) {
        if (text_split(line, variables->items[i].reference, &before, &after)) {
            expanded->count = 0;
            buffer_printf(expanded, "%.*s%s%.*s", TEXT_ARGS(before), variables->items[i].value,
                          TEXT_ARGS(after));
            return buffer_text(expanded);
        }
    }
    return line;
}

static void read_mappings(struct profile *profile, struct text text)
{
    struct variables variables = {0};
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_BUFFER struct buffer expanded = {0};
    for (struct lines lines = lines_of(text); lines_next(&lines);) {
        struct text line = lines.line;
        struct text before;
        struct text after;
        /* A map that was written to a log has "file.cc:123] " before each line. */
        if (text_split(line, "] ", &before, &after) && !text_contains(before, "[") &&
            text_contains(before, ":"))
            line = after;
        line = expand(&variables, line, &expanded);
        struct mapping mapping;
        if (parse_code_mapping(profile, line, &mapping)) {
            if (!profile->mappings.count || !extend(&vector_last(&profile->mappings), &mapping))
                vector_push(&profile->mappings, mapping);
        } else if (text_split(line, "=", &before, &after) && variables.count < MAX_VARIABLES &&
                   line.length < PATH_MAX) {
            variables.items[variables.count].reference =
                arena_printf(&arena, "$%.*s", TEXT_ARGS(text_trim(before)));
            variables.items[variables.count++].value =
                arena_printf(&arena, "%.*s", TEXT_ARGS(text_trim(after)));
        }
    }
}

static void put_program_first(struct profile *profile)
{
    profile_guess_main_mapping(profile);
    struct mapping *first = profile->mappings.items;
    if (profile->mappings.count && first->start - first->file_offset == USUAL_PROGRAM_START) {
        first->start = USUAL_PROGRAM_START;
        first->file_offset = 0;
    }
}

struct mapping_end {
    uint64_t limit;
    uint32_t index;
};

static int compare_ends(const void *left, const void *right)
{
    const struct mapping_end *a = left;
    const struct mapping_end *b = right;
    return a->limit != b->limit ? COMPARE(a->limit, b->limit) : COMPARE(a->index, b->index);
}

static void assign_mappings(struct profile *profile)
{
    AUTO_VECTOR VECTOR(struct mapping_end) ends = {0};
    for (uint32_t i = 0; i < profile->mappings.count; i++)
        vector_push(&ends, {profile->mappings.items[i].limit, i});
    vector_sort(&ends, compare_ends);
    uint32_t everything_else = (uint32_t)profile->mappings.count;
    vector_each (location, &profile->locations) {
        if (!location->address)
            continue;
        size_t after = vector_upper_bound(&ends, limit, location->address);
        location->mapping = after < ends.count ? ends.items[after].index : everything_else;
        if (location->mapping != everything_else) {
            struct mapping *mapping = &profile->mappings.items[location->mapping];
            if (location->address >= mapping->start)
                continue;
            /* The start of the file may have been remapped, and be missing from the map. */
            if (mapping->file_offset &&
                location->address >= mapping->start - mapping->file_offset) {
                mapping->start -= mapping->file_offset;
                mapping->file_offset = 0;
                continue;
            }
        }
        location->mapping = everything_else;
        if (profile->mappings.count == everything_else)
            vector_push(&profile->mappings, {.limit = UINT64_MAX});
    }
}

void legacy_read_memory_map(struct profile *profile, struct text text)
{
    read_mappings(profile, text);
    put_program_first(profile);
    assign_mappings(profile);
}
