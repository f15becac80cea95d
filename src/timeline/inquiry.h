/*
 * Chooses which requests to compare, and compares them. It takes two readings of a recording: the
 * first for every request's duration, and the second for all about the chosen few.
 */
#pragma once

#include "timeline/causes.h"

enum finding_kind {
    FINDING_HUNG,
    FINDING_SLOWEST,
    FINDING_ONE, /* that was asked for */
};

struct finding {
    enum finding_kind kind;
    const char *name;
    uint64_t peers;   /* all the finished requests of that name */
    uint64_t slowest; /* the id of the slowest that is compared */
    int64_t slowest_ns;
    bool is_slow; /* enough to look for causes */
    struct comparison comparison;
    cause_vector causes;
};

enum {
    FEWEST_PEERS = 5
};

/* Set the id, if only that one is to be explained, and zero the rest. */
struct inquiry {
    uint64_t id;
    struct string_table names;
    VECTOR(struct namesakes {
        VECTOR(struct ranked_request {
            int64_t duration_ns;
            uint64_t id;
        }) finished;
        u64_vector unfinished;
        int64_t longest_ns;
        struct finding *slow; /* either may be NULL */
        struct finding *hung;
    }) by_name;
    uint64_t count;
    uint64_t too_rare;                 /* names with fewer than FEWEST_PEERS requests */
    struct map roles;                  /* by id */
    VECTOR(struct finding *) findings; /* the hung first, and then the greatest differences */
};

/* For each request of the first reading. */
void inquiry_add(struct inquiry *inquiry, const char *name, uint64_t id, int64_t duration_ns,
                 bool is_finished);
/* The activity must outlive the findings. */
struct error *inquiry_answer(struct inquiry *inquiry, const struct input *recording,
                             const struct activity *activity, bool takes_roots);
void inquiry_deinit(struct inquiry *inquiry);
