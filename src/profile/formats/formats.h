/* The readers of the formats other than profile.proto. Each fills an empty profile. */
#pragma once

#include "base/scan.h"
#include "profile/formats/parse_options.h"

/* "#0;leaf 5" is a folded stack. */
static inline bool is_comment(struct text line)
{
    return text_starts_with(line, "// ") ||
           (text_starts_with(line, "#") &&
            (line.length == 1 || line.start[1] == ' ' || !text_contains(line, ";")));
}

/* `lines` is at the first line that is neither blank nor a comment. */
struct text_format {
    bool (*recognises)(struct lines lines);
    struct error *(*read)(struct profile *profile, struct lines lines);
    bool has_header; /* its first line comes once, so a second one starts another profile */
};

extern const struct text_format heap_format;
extern const struct text_format jemalloc_format;
extern const struct text_format go_count_format;
extern const struct text_format contention_format;
extern const struct text_format threadz_format;
extern const struct text_format java_format;
extern const struct text_format goroutine_dump_format;
extern const struct text_format perf_script_format;
extern const struct text_format folded_format;

/* gperftools' binary CPU profile, and Java's variant of it. */
bool cpu_binary_recognises(struct text bytes);
struct error *cpu_binary_read(struct profile *profile, struct text bytes,
                              const struct parse_options *options, struct warnings *warnings);
