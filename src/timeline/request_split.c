#include "timeline/request_split.h"

#include "timeline/spells.h"

static int64_t sampled_cpu(const struct activity *activity, const struct tenure *tenure,
                           struct interval whole)
{
    struct interval served = interval_overlap(whole, tenure->begin_ns, tenure->end_ns);
    struct moment_list samples = tenure_moments(activity, tenure, false, served);
    int64_t sum_ns = 0;
    vector_each (sample, &samples) {
        struct interval part = interval_overlap(served, sample->begin_ns, sample->end_ns);
        sum_ns += part.end_ns - part.begin_ns;
    }
    return sum_ns;
}

void request_split_init(struct request_split *split, const struct activity *activity,
                        const struct recorded_request *request, const tenure_vector *tenures)
{
    struct interval whole = {request->begin_ns, request->begin_ns + request->duration_ns};
    *split =
        (struct request_split){.is_known = activity->has_waits && !activity->moments.has_own_clock};
    if (!split->is_known)
        return;
    AUTO_VECTOR spell_vector spells = {0};
    split->is_sampled = spells_cut(activity, tenures, whole, &spells);
    double sampled_ns = 0;
    vector_each (tenure, tenures)
        sampled_ns += split->is_sampled ? (double)sampled_cpu(activity, tenure, whole) : 0;

    /* Sums are rounded, and not their parts, so that nothing is lost to rounding. */
    int64_t duration_ns = whole.end_ns - whole.begin_ns;
    int64_t given_ns = 0;
    double sum_ns = 0;
    vector_each (spell, &spells) {
        sum_ns += spell->share_ns;
        int64_t ns = (sum_ns < (double)duration_ns ? llround(sum_ns) : duration_ns) - given_ns;
        given_ns += ns;
        if (!spell->wait)
            split->cpu_ns += ns;
        else if (ns)
            wait_rows_add(&split->waits, activity, spell->wait, spell->interval, ns);
    }
    if (given_ns < duration_ns)
        wait_rows_add_other(&split->waits, activity->on_no_thread, duration_ns - given_ns);
    /* Where waits were polled, the time between those that were seen may hold others. */
    if (split->is_sampled && sampled_ns < (double)split->cpu_ns) {
        wait_rows_add_other(&split->waits, activity->on_unsampled,
                            split->cpu_ns - (int64_t)sampled_ns);
        split->cpu_ns = (int64_t)sampled_ns;
    }
    wait_rows_sort(&split->waits);
}

void request_split_deinit(struct request_split *split)
{
    wait_rows_deinit(&split->waits);
}
