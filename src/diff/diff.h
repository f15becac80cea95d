/*
 * What changed between two sets of runs, and whether that is more than noise. docs/diff.md has the
 * method. Runs are added one at a time, so only their sums by function are kept.
 */
#pragma once

#include "diff/statistics.h"
#include "report/request_table.h"
#include "report/view.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

enum verdict {
    VERDICT_SAME,
    VERDICT_MORE,
    VERDICT_LESS
};

/* The chance that a comparison of like with like has any verdict but "same", among its functions.
 */
#define DIFF_RISK 0.02

struct function_cost {
    struct measurement flat;
    struct measurement cum;
};

struct diff_run {
    enum side side;
    VECTOR(struct function_cost) costs; /* by name; it may end early */
    double scale;                       /* what takes the machine's speed out of its figures */
    struct request_table requests;      /* sorted */
};

struct diff_row {
    const char *name;
    int percentile; /* of a request's time; 0 for a function */
    struct change change;
    enum verdict verdict;
    bool is_negligible;
    bool is_cumulative; /* as cost moved between it and its callees */
    char *includes;     /* the names that were inlined into it, or that it had; or NULL */
};

/* Zeroed, it is ready. Set `is_absolute` before diff_finish. */
struct diff {
    bool is_absolute; /* the machine is known to be as fast on both sides */
    struct string_table names;
    struct map calls; /* a pair of callee and caller, to the cost that went that way */
    VECTOR(struct diff_run) runs;
    size_t run_counts[SIDES];
    char *type;
    char *unit;
    bool is_of_waits;

    double totals[SIDES]; /* the means, as measured */
    double machine;       /* how much longer the same work took after; 1 unless it is CPU time */
    VECTOR(struct diff_row) rows; /* the surest changes first */
};

/* Takes the requests, and leaves the table empty. */
struct error *diff_add_run(struct diff *diff, enum side side, const struct view *view,
                           struct request_table *requests);
void diff_finish(struct diff *diff, struct warnings *warnings);
/* Whether it is surely worse by that share, and matters. */
bool diff_row_fails(const struct diff_row *row, double share);
void diff_deinit(struct diff *diff);

/* The steps of diff_finish. */
double diff_find_scales(struct diff *diff); /* returns their relative error */
void diff_add_functions(struct diff *diff, double scale_error);
void diff_add_requests(struct diff *diff, struct warnings *warnings);

static inline struct function_cost diff_run_cost(const struct diff_run *run, string_id name)
{
    return name < run->costs.count ? run->costs.items[name] : (struct function_cost){0};
}

static inline enum verdict verdict_of(struct change change)
{
    return change.low > 0 ? VERDICT_MORE : change.high < 0 ? VERDICT_LESS : VERDICT_SAME;
}
