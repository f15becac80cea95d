/* From measurements with known errors to an interval for their difference. */
#pragma once

#include <stddef.h>

/* One run's figure, and the variance that sampling alone gives it. */
struct measurement {
    double value;
    double variance;
};

/* The runs of one side. Zeroed, it has none. */
struct side_sum {
    size_t count;
    double mean;
    double squares;  /* of the runs' distances from the mean */
    double variance; /* the sum of theirs */
};

struct change {
    double before;
    double after;
    double low; /* of after less before */
    double high;
};

void side_sum_add(struct side_sum *sum, struct measurement run);
/* The variance that sampling alone gives the difference of the means. */
double sampling_variance(const struct side_sum *before, const struct side_sum *after);
/*
 * The true change is outside the interval with probability `risk`. `drift` is the standard
 * deviation, as a share of the figure, of what differs between the sides and repeating cannot show.
 */
struct change change_between(const struct side_sum *before, const struct side_sum *after,
                             double drift, double risk);
