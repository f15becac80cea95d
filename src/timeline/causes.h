/*
 * Groups a comparison's tallies into the few causes that a person would name.
 *
 * Each tally goes to the first of these that holds, so none is counted twice:
 *
 *   1. the slow requests have several more spans of its name, each no longer than usual;
 *   2. its function's CPU time, or its kind of wait in that function, has grown beyond chance;
 *   3. it is CPU time, and all such leftovers together have grown beyond chance;
 *   4. it is in a span, whose length is known exactly even where samples are few.
 *
 * A cause with less than a twentieth of the difference is left to the remainder.
 */
#pragma once

#include "timeline/comparison.h"

enum cause_kind {
    CAUSE_MORE_SPANS,
    CAUSE_FUNCTION,
    CAUSE_WAIT,
    CAUSE_SPREAD_CPU,
    CAUSE_LONGER_SPANS,
    CAUSE_UNSERVED,
};

/* Its strings are the comparison's or the activity's, and empty where there is none. */
struct cause {
    enum cause_kind kind;
    double extra_ns;
    double share;
    const char *state; /* "cpu", or a kind of wait */
    const char *function;
    const char *on;
    const char *span;
    const char *note;
    double more_spans;
    const struct holder_row *holder; /* or NULL */
    bool is_deadlocked;
    uint64_t example; /* a request */
};

typedef VECTOR(struct cause) cause_vector;

/* Of a finished comparison, the largest first. */
void causes_find(const struct comparison *comparison, cause_vector *causes);
