/*
 * A slower machine slows most functions alike, and a regression only a few. So a run's speed is the
 * median of its functions' ratios to those of the first run.
 */
#include <math.h>

#include "diff/diff.h"

/* A ratio that is less certain than this is pooled with the others like it. */
#define LOOSEST_ERROR 0.2
/* Functions do not slow quite alike. This also keeps the largest from outvoting the rest. */
#define USUAL_DISAGREEMENT 0.04

struct vote {
    double log_ratio;
    double weight;
};

typedef VECTOR(struct vote) vote_vector;

static bool add_vote(vote_vector *votes, struct measurement run, struct measurement first)
{
    if (run.value <= 0 || first.value <= 0)
        return false;
    double variance = run.variance / pow(run.value, 2) + first.variance / pow(first.value, 2);
    if (variance > pow(LOOSEST_ERROR, 2))
        return false;
    vector_push(votes, {.log_ratio = log(run.value / first.value),
                        .weight = 1 / (variance + pow(USUAL_DISAGREEMENT, 2))});
    return true;
}

static int compare_votes(const void *left, const void *right)
{
    return COMPARE(((const struct vote *)left)->log_ratio, ((const struct vote *)right)->log_ratio);
}

/* The logarithm of how much longer the run took than the first. */
static struct measurement slowness(const struct diff_run *run, const struct diff_run *first)
{
    AUTO_VECTOR vote_vector votes = {0};
    struct measurement rest[2] = {0};
    for (string_id name = 0; name < GREATER(run->costs.count, first->costs.count); name++) {
        struct function_cost costs[2] = {diff_run_cost(run, name), diff_run_cost(first, name)};
        /* What only one of them has is no evidence of speed. */
        if (add_vote(&votes, costs[0].flat, costs[1].flat) || costs[0].cum.value == 0 ||
            costs[1].cum.value == 0)
            continue;
        for (int i = 0; i < 2; i++) {
            rest[i].value += costs[i].flat.value;
            rest[i].variance += costs[i].flat.variance;
        }
    }
    add_vote(&votes, rest[0], rest[1]);
    if (votes.count < 2)
        return (struct measurement){0};
    vector_sort(&votes, compare_votes);
    const struct vote *median = votes.items;
    double total = 0, below = 0;
    vector_each (vote, &votes)
        total += vote->weight;
    /* Of two, neither is the majority, and the machine gets the least of the blame. */
    if (votes.count == 2)
        median += fabs(median[1].log_ratio) < fabs(median[0].log_ratio);
    else
        while ((below += median->weight) < total / 2)
            median++;
    return (struct measurement){.value = median->log_ratio, .variance = 1 / total};
}

double diff_find_scales(struct diff *diff)
{
    diff->machine = 1;
    if (diff->is_absolute || !HAS_PREFIX(diff->type, "cpu", "samples", "cycles", "task-clock"))
        return 0;
    struct side_sum sums[SIDES] = {0};
    vector_each (run, &diff->runs) {
        struct measurement found =
            run == diff->runs.items ? (struct measurement){0} : slowness(run, diff->runs.items);
        side_sum_add(&sums[run->side], found);
        run->scale = exp(-found.value);
    }
    /* The figures before stay as they were measured, on average. */
    vector_each (run, &diff->runs)
        run->scale *= exp(sums[BEFORE].mean);
    diff->machine = exp(sums[AFTER].mean - sums[BEFORE].mean);
    return sqrt(sampling_variance(&sums[BEFORE], &sums[AFTER]));
}
