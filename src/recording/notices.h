/*
 * The recorder's warnings about a recording. Each says which figures it affects. It is printed in
 * full by the recorder and by `dwell check`. A report gives its start in a line, if the report has
 * such figures. So word a notice as "what is wrong: why; what to do".
 */
#pragma once

#include "recording/chunk.h"

/* docs/recording-format.md fixes these bits. */
enum notice_scope {
    AFFECTS_CPU = 1 << 0,
    AFFECTS_HEAP = 1 << 1,
    AFFECTS_EVENTS = 1 << 2,
    AFFECTS_CALLS = 1 << 3,
    AFFECTS_METRICS = 1 << 4,
    AFFECTS_NAMES = 1 << 5,      /* of the frames in sampled stacks */
    AFFECTS_NO_FIGURES = 1 << 6, /* it is about the program, or about how it was recorded */
    AFFECTS_WAITS = 1 << 7,
    AFFECTS_EVERYTHING = (1 << 8) - 1,
};

/* Distinct notices, in bounded memory. A zeroed one is empty. */
struct notice_set {
    struct string_table texts;
    VECTOR(struct kept_notice {
        string_id text;
        uint32_t scope;
    }) kept;
    size_t text_size;
    uint32_t overflow_scope; /* of those for which there was no room */
};

bool notice_set_is_full(const struct notice_set *set);
/* False if it is known already. One that finds no room counts as new. */
bool notice_set_add(struct notice_set *set, const char *text, uint32_t scope);
void notice_set_add_chunk(struct notice_set *set, const struct chunk *chunk);
/* Adds a short line for each notice that affects the figures in `scope`. */
void notice_set_summarize(const struct notice_set *set, uint32_t scope, struct warnings *warnings);
void notice_set_deinit(struct notice_set *set);
