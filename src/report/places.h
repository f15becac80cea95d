/*
 * The places in the code that a report has rows for. Depending on the granularity, a place is a
 * function, a file, a line or an address. Each location stands for a run of them.
 */
#pragma once

#include "report/view.h"

/* What the granularity leaves out is zero. */
struct code_place {
    uint64_t address;
    int64_t line;
    int64_t column;
    int64_t start_line;
    string_id name;
    string_id file;
    string_id binary;
    uint32_t unused; /* there is no padding, so places compare as bytes */
};

/* `steps` ends with this many that belong to no location. */
enum {
    STEP_PADDING = 4
};

struct places {
    struct profile *profile;
    VECTOR(struct code_place) all;
    struct id_index index;
    VECTOR(const char *) titles;
    struct arena arena;
    /* Location N is `steps` from starts[N] up to starts[N + 1], the outermost function first. */
    u32_vector starts;
    u32_vector steps;
};

#define AUTO_PLACES CLEANUP(places_deinit)

/* `by_binary` keeps apart the functions of one name that are in different binaries. */
void places_init(struct places *places, const struct view *view, bool by_binary);
/* The place as a row names it, such as "main.f /src/main.go:12". */
NEVER_NULL const char *places_title(struct places *places, uint32_t place);
/* By title, and never equal for two places. */
int places_compare(struct places *places, uint32_t a, uint32_t b);
/* Replaces `stack` with what `by_step` holds for each step of a sample, from root to leaf. */
void places_gather(const struct places *places, const uint32_t *by_step,
                   const struct sample *sample, u32_vector *stack);
void places_deinit(struct places *places);

static inline void places_of_sample(const struct places *places, const struct sample *sample,
                                    u32_vector *stack)
{
    places_gather(places, places->steps.items, sample, stack);
}
