/*
 * Finds the global variables of Go's runtime in a program that has no symbols.
 *
 * Stripping leaves the names of functions. So a variable is described by clues, such as "stkbucket
 * and mProf_FlushLocked both use it", and is found if exactly one address fits them all. The order
 * of the instructions plays no part, so the clues hold whatever the compiler's options were.
 *
 * For a structure, a clue lists the offsets of the fields that the function uses. Finding the
 * structure then also confirms that its layout is the expected one.
 */
#pragma once

#include "patch/go/program.h"

enum {
    MAX_CLUE_OFFSETS = 6
};

struct go_clue {
    /* Within the package runtime. The second is optional, for code that may or may not be inlined.
     */
    const char *functions[2];
    size_t offset_count; /* 0 stands for the one offset 0 */
    uint64_t offsets[MAX_CLUE_OFFSETS];
    bool is_negated; /* the function does not use it */
};

struct go_finder {
    struct go_program program;
    struct instruction_reader reader;
};

/* Appends the variables that the function uses, in the order of its code. */
void go_list_variables(struct go_finder *finder, const char *function, u64_vector *addresses);
/* The first clue is not negated. 0 if no address fits, or several do. */
uint64_t go_find_variable(struct go_finder *finder, const struct go_clue *clues, size_t count);

#define GO_FIND(finder, ...) \
    go_find_variable(finder, (struct go_clue[]){__VA_ARGS__}, \
                     COUNT_OF(((struct go_clue[]){__VA_ARGS__})))
#define USED_BY(...) \
    { \
        .functions = { __VA_ARGS__ } \
    }
#define NOT_USED_BY(function) \
    { \
        .functions = {function}, .is_negated = true \
    }
#define FIELDS_USED_BY(function, other, ...) \
    { \
        .functions = {function, other}, .offset_count = COUNT_OF(((uint64_t[]){__VA_ARGS__})), \
        .offsets = { \
            __VA_ARGS__ \
        } \
    }
