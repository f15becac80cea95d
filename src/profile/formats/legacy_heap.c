/* The heap profiles of gperftools, of Go with debug=1, and of jemalloc. */
#include "profile/formats/formats.h"
#include "profile/formats/legacy.h"

/* A count and a size each. */
struct heap_counts {
    int64_t in_use[2];
    int64_t allocated[2];
};

struct heap_layout {
    bool has_allocated;
    bool is_sampled;
};

static bool scan_pair(struct text *text, int64_t *pair)
{
    return scan_integer(text, &pair[0]) && scan_literal(text, ":") &&
           scan_integer(text, &pair[1]) && (pair[0] || !pair[1]);
}

/* "12: 3456 [78: 9012]" */
static bool scan_counts(struct text *text, struct heap_counts *counts)
{
    return scan_pair(text, counts->in_use) && scan_literal(text, "[") &&
           scan_pair(text, counts->allocated) && scan_literal(text, "]");
}

static void add_sample_types(struct profile *profile, bool has_allocated, bool has_short_names)
{
    if (has_allocated) {
        profile_add_sample_type(profile, "alloc_objects", "count");
        profile_add_sample_type(profile, "alloc_space", "bytes");
    }
    profile_add_sample_type(profile, has_short_names ? "objects" : "inuse_objects", "count");
    profile_add_sample_type(profile, has_short_names ? "space" : "inuse_space", "bytes");
}

static void add_heap_sample(struct legacy *legacy, struct heap_counts counts,
                            struct heap_layout layout)
{
    const int64_t *sized =
        counts.in_use[0] || !layout.has_allocated ? counts.in_use : counts.allocated;
    legacy_label_size(legacy, sized[0] ? sized[1] / sized[0] : 0);
    if (layout.is_sampled) {
        legacy_unsample(legacy, counts.in_use, legacy->profile->period);
        legacy_unsample(legacy, counts.allocated, legacy->profile->period);
    }
    int64_t *values = legacy_add_sample(legacy);
    if (layout.has_allocated)
        values = mempcpy(values, counts.allocated, sizeof counts.allocated);
    memcpy(values, counts.in_use, sizeof counts.in_use);
}

static bool is_heap(struct lines lines)
{
    int64_t count;
    return scan_literal(&lines.line, "heap profile:") && scan_integer(&lines.line, &count);
}

/* "heap profile: COUNTS @ KIND/PERIOD" */
static bool read_heap_header(struct profile *profile, struct text line, struct heap_layout *layout)
{
    struct heap_counts totals;
    if (!scan_literal(&line, "heap profile:") || !scan_counts(&line, &totals) ||
        !scan_literal(&line, "@"))
        return false;
    struct text kind = scan_word(&line);
    int64_t period = 0;
    if (text_split(kind, "/", &kind, &line))
        scan_integer(&line, &period);
    bool is_growth = text_starts_with(kind, "growth") || text_starts_with(kind, "fragmentation");
    layout->is_sampled =
        text_is(kind, "heap") || text_is(kind, "heap_v2") || text_is(kind, "heapz_v2");
    layout->has_allocated = false;
    for (int i = 0; i < 2 && !is_growth; i++)
        layout->has_allocated |= totals.allocated[i] && totals.allocated[i] != totals.in_use[i];
    /* Go writes twice its period. */
    period = text_is(kind, "heap") ? period / 2 : period;
    profile_set_period(profile, "space", "bytes", layout->is_sampled ? period : 1);
    add_sample_types(profile, layout->has_allocated, !layout->has_allocated);
    return is_growth || layout->is_sampled || text_is(kind, "heapprofile");
}

static struct error *read_heap(struct profile *profile, struct lines lines)
{
    struct heap_layout layout;
    if (!read_heap_header(profile, lines.line, &layout))
        return lines_unexpected(&lines, "a heap profile of a known kind");
    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    while (lines_next(&lines) && !legacy_starts_memory_map(lines.line)) {
        struct text line = lines.line;
        struct heap_counts counts;
        if (scan_literal(&line, "#"))
            continue;
        if (!scan_counts(&line, &counts) || !scan_literal(&line, "@") ||
            !legacy_scan_stack(&legacy, line, -1))
            return lines_unexpected(&lines, "\"COUNT: BYTES [COUNT: BYTES] @ ADDRESSES\"");
        legacy_read_go_comments(&legacy, &lines);
        add_heap_sample(&legacy, counts, layout);
    }
    return legacy_finish(&legacy, lines.rest, ELIDE_ALLOCATOR);
}

static bool is_jemalloc(struct lines lines)
{
    return scan_literal(&lines.line, "heap_v2/");
}

/* The totals, then each stack; after each, "t*: COUNTS" for all threads and a line for each one. */
static struct error *read_jemalloc(struct profile *profile, struct lines lines)
{
    int64_t period;
    struct heap_counts counts;
    if (!scan_literal(&lines.line, "heap_v2/") || !scan_integer(&lines.line, &period) ||
        !lines_next(&lines) || !scan_literal(&lines.line, "t*:") ||
        !scan_counts(&lines.line, &counts))
        return lines_unexpected(&lines, "jemalloc's period and totals");
    struct heap_layout layout = {counts.allocated[0] != 0, true};
    profile_set_period(profile, "space", "bytes", period);
    add_sample_types(profile, layout.has_allocated, false);

    AUTO_LEGACY struct legacy legacy = LEGACY_INIT(profile);
    while (lines_next(&lines) && !legacy_starts_memory_map(lines.line)) {
        struct text line = lines.line;
        if (scan_literal(&line, "t") || scan_literal(&line, "f:"))
            continue;
        if (!scan_literal(&line, "@") || !legacy_scan_stack(&legacy, line, -1))
            return lines_unexpected(&lines, "\"@ ADDRESSES\"");
        lines_next(&lines);
        line = lines.line;
        if (!scan_literal(&line, "t*:") || !scan_counts(&line, &counts))
            return lines_unexpected(&lines, "\"t*: COUNT: BYTES [COUNT: BYTES]\"");
        add_heap_sample(&legacy, counts, layout);
    }
    return legacy_finish(&legacy, lines.rest, ELIDE_ALLOCATOR);
}

const struct text_format heap_format = {
    .recognises = is_heap, .read = read_heap, .has_header = true};
const struct text_format jemalloc_format = {
    .recognises = is_jemalloc, .read = read_jemalloc, .has_header = true};
