/*
 * Sums where the time of slow requests went, beside that of typical ones.
 *
 * A request's spells (spells.h) are cut again at the edges of its spans. Each part is added
 * to a tally, by its innermost span and by what the thread did. So every nanosecond is in one
 * tally, and the tallies' differences add up to the difference in duration.
 */
#pragma once

#include "timeline/spells.h"
#include "timeline/wait_rows.h"

enum cohort {
    COHORT_SLOW,
    COHORT_TYPICAL,
    COHORTS
};

/* Until comparison_finish these are sums. Then they are means over the cohort's requests. */
struct cohort_times {
    double ns[COHORTS];
};

static inline double extra_of(struct cohort_times times)
{
    return times.ns[COHORT_SLOW] - times.ns[COHORT_TYPICAL];
}

enum tally_kind {
    TALLY_WAIT,
    TALLY_CPU,     /* of the samples with one stack */
    TALLY_BETWEEN, /* what lies between the waits, and has no CPU samples to account for it */
};

struct tally {
    enum tally_kind kind;
    string_id span;  /* among the comparison's texts; 0 outside any */
    uint32_t node;   /* of the comparison's tree */
    uint32_t sample; /* one of the profile's, unless it is TALLY_BETWEEN */
    struct cohort_times times;
    double variance[COHORTS]; /* that sampling has given to the times */
    uint64_t example;         /* the slow request that had most of it at once */
    double example_ns;
};

/* By the id of the spans' name. The times are those of their tallies. */
struct span_total {
    double counts[COHORTS];
    struct cohort_times times;
    struct cohort_times between_waits;
    struct cohort_times sampled_cpu;
};

struct note_total {
    string_id span;
    string_id text; /* all the notes of a span */
    struct cohort_times times;
};

/* Node 0 is the root. A parent comes before its children. */
struct stack_node {
    uint32_t parent;
    const char *name;
    struct cohort_times times; /* with its children's, after comparison_finish */
};

/* Set the activity, and zero the rest. */
struct comparison {
    const struct activity *activity;
    uint64_t counts[COHORTS];
    struct cohort_times durations;
    struct cohort_times unserved; /* by any thread, and so in no tally */
    bool is_sampled;              /* see spells_cut */
    uint64_t slow_samples;
    struct string_table texts;
    VECTOR(struct tally) tallies;
    VECTOR(struct span_total) spans;
    VECTOR(struct note_total) notes;
    VECTOR(struct stack_node) tree;
    struct wait_rows held_locks; /* that the slow ones waited for */
    struct map tally_places, note_places, node_places, sample_nodes;
};

void comparison_add(struct comparison *comparison, enum cohort cohort,
                    const struct recorded_request *request);
void comparison_finish(struct comparison *comparison);
void comparison_deinit(struct comparison *comparison);
