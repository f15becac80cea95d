#include "diff/statistics.h"

#include <math.h>

/* Welford's method. */
void side_sum_add(struct side_sum *sum, struct measurement run)
{
    double distance = run.value - sum->mean;
    sum->mean += distance / (double)++sum->count;
    sum->squares += distance * (run.value - sum->mean);
    sum->variance += run.variance;
}

static double variance_of_mean(const struct side_sum *sum)
{
    return sum->variance / (double)sum->count / (double)sum->count;
}

double sampling_variance(const struct side_sum *before, const struct side_sum *after)
{
    return variance_of_mean(before) + variance_of_mean(after);
}

/* How many standard deviations a normal variable exceeds, either way, with that probability. */
static double normal_quantile(double risk)
{
    double low = 0, high = 10;
    for (int step = 0; step < 30; step++) {
        double middle = (low + high) / 2;
        *(erfc(middle / M_SQRT2) > risk ? &low : &high) = middle;
    }
    return high;
}

/* Likewise for Student's t, by Wallace's approximation (1959). */
static double student_quantile(double risk, double freedom)
{
    double normal = normal_quantile(risk) * (8 * freedom + 3) / (8 * freedom + 1);
    return sqrt(freedom * expm1(normal * normal / freedom));
}

struct change change_between(const struct side_sum *before, const struct side_sum *after,
                             double drift, double risk)
{
    double known =
        sampling_variance(before, after) + drift * drift * fabs(before->mean * after->mean);
    double freedom = (double)(before->count + after->count - 2);
    double spread = freedom > 0 ? (before->squares + after->squares) / freedom *
                                      (1 / (double)before->count + 1 / (double)after->count)
                                : 0;
    /* The drift has the usual spread in it. Only more than that is a guess from few runs. */
    double excess = fmax(spread - known, 0);
    double variance = known + excess;
    double margin =
        sqrt(variance) * (excess > variance / 100
                              ? student_quantile(risk, freedom * pow(variance / excess, 2))
                              : normal_quantile(risk));
    struct change change = {.before = before->mean, .after = after->mean};
    double sure = normal_quantile(risk) * sqrt(known), size = before->mean + after->mean;
    change.low = change.after - change.before - margin;
    change.high = change.after - change.before + margin;
    if (before->mean < 0 || after->mean < 0 || margin <= sure || size == 0)
        return change;
    /* Runs differ by a factor, which cannot turn something into nothing. */
    double factor = exp((margin - sure) / size);
    if (change.after > change.before)
        change.low = change.after / factor - change.before * factor - sure;
    else
        change.high = change.after * factor - change.before / factor + sure;
    return change;
}
