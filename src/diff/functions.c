/* A row for each function, or for each set of them between which cost has only moved. */
#include <math.h>

#include "diff/diff.h"

enum {
    FEWEST_FOR_DRIFT = 8,
    NAMES_SHOWN = 4,
};

/* The least that is assumed: rebuilding moves code, and no two runs have the machine alike. */
#define DRIFT_OF_TIME 0.02
#define DRIFT_OF_WAITS 0.05
/* Of the total time. Interrupts and unlucky addresses add about so much to some function of a run.
 */
#define BURST_SHARE 0.002
/* Of a function that is to tell of the drift. */
#define LOOSEST_ERROR 0.1
#define MEDIAN_DEVIATION 0.6745 /* of a normal variable */
/* Of the total. A function that changed by less fails no build. */
#define NEGLIGIBLE_SHARE 0.005
/* A caller with less of a function's cost does not hold its code. */
#define LEAST_CALLER_SHARE 0.1

struct sides {
    struct side_sum of[SIDES];
};

enum part {
    FLAT,
    CUMULATIVE,
    CALLEES
};

static struct sides sum_names(const struct diff *diff, const string_id *names, size_t count,
                              enum part part)
{
    struct sides sides = {0};
    vector_each (run, &diff->runs) {
        struct measurement sum = {0};
        for (size_t i = 0; i < count; i++) {
            struct function_cost cost = diff_run_cost(run, names[i]);
            double flat = part == FLAT ? 1 : part == CALLEES ? -1 : 0, cum = part != FLAT;
            sum.value += (flat * cost.flat.value + cum * cost.cum.value) * run->scale;
            sum.variance +=
                (flat * cost.flat.variance + cum * cost.cum.variance) * pow(run->scale, 2);
        }
        sum.variance = fmax(sum.variance, 0);
        side_sum_add(&sides.of[run->side], sum);
    }
    return sides;
}

static double growth(struct sides sides)
{
    return sides.of[AFTER].mean - sides.of[BEFORE].mean;
}

static double error_of(struct sides sides)
{
    return sqrt(sampling_variance(&sides.of[BEFORE], &sides.of[AFTER]));
}

static bool is_of_time(const struct diff *diff)
{
    return units_convertible(diff->unit, "ns") || strcmp(diff->type, "samples") == 0;
}

static int compare_reals(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* A large function is many places, whose drifts partly cancel. The power was fitted to real runs.
 */
static double steadiness(double share)
{
    return pow(fmax(share, 1e-9), 0.25);
}

struct ratio {
    double logarithm; /* first, for compare_reals */
    double variance;
    double share;
};

/*
 * Most functions have not changed, or have all changed alike. So the drift is the median of what
 * each needs for its distance from the others to be usual. It is given as for one that has all the
 * cost.
 */
static double find_drift(const struct diff *diff, size_t count, double total)
{
    AUTO_VECTOR VECTOR(struct ratio) ratios = {0};
    AUTO_VECTOR VECTOR(double) needed = {0};
    for (string_id name = 0; name < count; name++) {
        struct sides sides = sum_names(diff, &name, 1, FLAT);
        double size = sqrt(fmax(sides.of[BEFORE].mean * sides.of[AFTER].mean, 0));
        if (size > 0 && error_of(sides) <= LOOSEST_ERROR * size)
            vector_push(&ratios, {.logarithm = log(sides.of[AFTER].mean / sides.of[BEFORE].mean),
                                  .variance = pow(error_of(sides) / size, 2),
                                  .share = size / fmax(total, 1)});
    }
    vector_sort(&ratios, compare_reals);
    vector_each (ratio, &ratios) {
        double distance = ratio->logarithm - ratios.items[ratios.count / 2].logarithm;
        vector_push(&needed,
                    steadiness(ratio->share) *
                        sqrt(fmax(pow(distance / MEDIAN_DEVIATION, 2) - ratio->variance, 0)));
    }
    vector_sort(&needed, compare_reals);
    return needed.count < FEWEST_FOR_DRIFT ? 0 : needed.items[(needed.count - 1) / 2];
}

static string_id leader_of(string_id *leaders, string_id name)
{
    while (leaders[name] != name)
        name = leaders[name] = leaders[leaders[name]];
    return name;
}

/* It is on one side only, with too many samples for that to be chance. */
static bool came_or_went(struct sides cum)
{
    return (cum.of[BEFORE].mean == 0 || cum.of[AFTER].mean == 0) &&
           fabs(growth(cum)) > 3 * error_of(cum);
}

/* Joins each function that came or went to its callers: its code may be, or have been, theirs. */
static void find_leaders(const struct diff *diff, string_id *leaders, size_t count)
{
    for (string_id name = 0; name < count; name++)
        leaders[name] = name;
    AUTO_FREE double *costs = must_calloc(count, sizeof *costs);
    map_each (call, &diff->calls)
        costs[call->key >> 32] += (double)call->number;
    map_each (call, &diff->calls) {
        string_id callee = (string_id)(call->key >> 32), caller = (string_id)call->key;
        if ((double)call->number >= LEAST_CALLER_SHARE * costs[callee] &&
            came_or_went(sum_names(diff, &callee, 1, CUMULATIVE))) {
            string_id leader = leader_of(leaders, caller);
            leaders[leader_of(leaders, callee)] = leader;
        }
    }
    for (string_id name = 0; name < count; name++)
        leaders[name] = leader_of(leaders, name);
}

static bool cancels(double gain, double loss)
{
    return fmin(gain, loss) > fmax(gain, loss) / 2;
}

/* Whether what some of them gained, the others lost. */
static bool has_only_moved(const struct diff *diff, const string_id *names, size_t count)
{
    double gains = 0, losses = 0;
    for (size_t i = 0; i < count; i++) {
        double change = growth(sum_names(diff, &names[i], 1, FLAT));
        *(change > 0 ? &gains : &losses) += fabs(change);
    }
    return cancels(gains, losses);
}

struct judge {
    struct diff *diff;
    double drift;
    double scale_error;
    double totals[SIDES]; /* scaled */
};

/* The risk is shared out by cost, so thousands of small functions take little of it. */
static struct diff_row *add_row(const struct judge *judge, const char *name, struct sides sides,
                                double share)
{
    for (int side = 0; side < SIDES && is_of_time(judge->diff); side++)
        sides.of[side].variance +=
            (double)sides.of[side].count * pow(BURST_SHARE * judge->totals[side], 2) / 2;
    double least = judge->diff->is_of_waits  ? DRIFT_OF_WAITS
                   : is_of_time(judge->diff) ? DRIFT_OF_TIME
                                             : 0;
    double drift = hypot(fmax(least, judge->drift / steadiness(share)), judge->scale_error);
    struct change change = change_between(&sides.of[BEFORE], &sides.of[AFTER], drift,
                                          DIFF_RISK * fmin(fmax(share, 1e-9), 1));
    vector_push(&judge->diff->rows,
                {.name = name,
                 .change = change,
                 .verdict = verdict_of(change),
                 .is_negligible = fabs(growth(sides)) < NEGLIGIBLE_SHARE * judge->totals[BEFORE]});
    return &vector_last(&judge->diff->rows);
}

static double share_of(const struct judge *judge, struct sides sides)
{
    return (fabs(sides.of[BEFORE].mean) + fabs(sides.of[AFTER].mean)) /
           fmax(judge->totals[BEFORE] + judge->totals[AFTER], 1);
}

static const char *title_of(const struct diff *diff, string_id name)
{
    return name ? string_table_get(&diff->names, name) : "[no stack]";
}

/* A callee that is inlined here, and still called elsewhere, leaves the cumulative cost as it was.
 */
static void add_function(const struct judge *judge, string_id name)
{
    struct sides flat = sum_names(judge->diff, &name, 1, FLAT);
    struct sides callees = sum_names(judge->diff, &name, 1, CALLEES);
    if (flat.of[BEFORE].mean == 0 && flat.of[AFTER].mean == 0)
        return;
    bool took_over = name && growth(flat) > 0 && -growth(callees) > 3 * error_of(callees) &&
                     cancels(growth(flat), -growth(callees));
    add_row(judge, title_of(judge->diff, name),
            took_over ? sum_names(judge->diff, &name, 1, CUMULATIVE) : flat, share_of(judge, flat))
        ->is_cumulative = took_over;
}

static int costlier_after_first(const void *left, const void *right, void *context)
{
    struct sides a = sum_names(context, left, 1, FLAT), b = sum_names(context, right, 1, FLAT);
    return COMPARE(b.of[AFTER].mean, a.of[AFTER].mean)
               ?: COMPARE(b.of[BEFORE].mean, a.of[BEFORE].mean)
                      ?: COMPARE(*(const string_id *)left, *(const string_id *)right);
}

static void add_merged(const struct judge *judge, string_id *names, size_t count)
{
    qsort_r(names, count, sizeof *names, costlier_after_first, judge->diff);
    struct sides flat = sum_names(judge->diff, names, count, FLAT);
    struct buffer others = {0};
    size_t listed = 0;
    for (size_t i = 1; i < count; i++)
        if (share_of(judge, sum_names(judge->diff, &names[i], 1, FLAT)) > 0 &&
            listed++ < NAMES_SHOWN)
            buffer_printf(&others, "%s%s", others.count ? ", " : "",
                          title_of(judge->diff, names[i]));
    if (listed > NAMES_SHOWN)
        buffer_printf(&others, " and %zu more", listed - NAMES_SHOWN);
    add_row(judge, title_of(judge->diff, *names), flat, share_of(judge, flat))->includes =
        buffer_release(&others);
}

static int compare_leaders(const void *left, const void *right, void *context)
{
    const string_id *leaders = context, a = *(const string_id *)left, b = *(const string_id *)right;
    return COMPARE(leaders[a], leaders[b]) ?: COMPARE(a, b);
}

/* Many functions may each have changed too little to tell. */
static void add_total(const struct judge *judge, struct sides total)
{
    struct diff *diff = judge->diff;
    enum verdict verdict = add_row(judge, "[total]", total, 0.1)->verdict;
    bool is_news = verdict != VERDICT_SAME;
    for (size_t i = 0; i + 1 < diff->rows.count; i++)
        is_news &= diff->rows.items[i].verdict != verdict || diff->rows.items[i].is_negligible;
    diff->rows.count -= !is_news;
}

void diff_add_functions(struct diff *diff, double scale_error)
{
    size_t count = string_table_size(&diff->names) + 1;
    AUTO_FREE string_id *leaders = must_calloc(count, sizeof *leaders);
    AUTO_FREE string_id *names = must_calloc(count, sizeof *names);
    find_leaders(diff, leaders, count);
    for (string_id name = 0; name < count; name++)
        names[name] = name;
    qsort_r(names, count, sizeof *names, compare_leaders, leaders);
    struct sides total = sum_names(diff, names, count, FLAT);
    struct judge judge = {
        .diff = diff,
        .drift = find_drift(diff, count, (total.of[BEFORE].mean + total.of[AFTER].mean) / 2),
        .scale_error = scale_error,
        .totals = {total.of[BEFORE].mean, total.of[AFTER].mean}};
    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end < count && leaders[names[end]] == leaders[names[first]])
            continue;
        if (has_only_moved(diff, names + first, end - first))
            add_merged(&judge, names + first, end - first);
        else
            while (first < end)
                add_function(&judge, names[first++]);
        first = end;
    }
    if (scale_error == 0)
        add_total(&judge, total);
}
