/* From the sources on a command line to the one profile that reports are made of. */
#pragma once

#include "profile/binaries.h"
#include "profile/fetch.h"
#include "profile/formats/parse.h"
#include "symbols/demangle.h"

typedef VECTOR(const char *) source_vector;

struct load_options {
    source_vector sources; /* files, URLs, or "-" for standard input */
    source_vector bases;
    bool is_diff_base; /* percentages are of the base */
    bool normalize;
    struct parse_options parse;
    struct fetch_options fetch;

    const char *program;
    const char *build_id;
    bool no_symbols;
    struct symbolize_options symbolize;
    int demangle; /* an enum demangle_style */
    const char *comment;

    void (*announce)(const char *line); /* called from any thread */
};

/* Initialises the profile, also on failure. */
struct error *profile_load(struct profile *profile, const struct load_options *options,
                           struct warnings *warnings);
