#include "timeline/stretches.h"

struct boundary {
    int64_t time_ns;
    struct stretch *stretch;
    bool is_end;
};

static void add_stretch(stretch_vector *stretches, struct stretch stretch)
{
    if (stretch.interval.begin_ns < stretch.interval.end_ns)
        vector_push(stretches, stretch);
}

struct moment_list tenure_moments(const struct activity *activity, const struct tenure *tenure,
                                  bool of_waits, struct interval interval)
{
    if (activity->moments.has_own_clock)
        return (struct moment_list){0};
    return tenure->goroutine
               ? activity_of_goroutine(activity, tenure->pid, tenure->goroutine, of_waits, interval)
               : activity_during(activity, tenure->tid, of_waits, interval);
}

static void add_gap(const struct activity *activity, const struct tenure *tenure,
                    struct interval gap, stretch_vector *stretches)
{
    struct moment_list samples =
        tenure->goroutine ? tenure_moments(activity, tenure, false, gap) : (struct moment_list){0};
    int64_t sampled_ns = 0;
    vector_each (sample, &samples)
        sampled_ns += sample->end_ns - sample->begin_ns;
    bool is_unseen = tenure->goroutine && sampled_ns < (gap.end_ns - gap.begin_ns) / 4;
    add_stretch(stretches,
                (struct stretch){gap, tenure, NULL, is_unseen ? RANK_UNSEEN : RANK_RUNNING});
}

static void cut_tenure(const struct activity *activity, const struct tenure *tenure,
                       struct interval whole, stretch_vector *stretches)
{
    struct interval served = interval_overlap(whole, tenure->begin_ns, tenure->end_ns);
    struct moment_list waits = tenure_moments(activity, tenure, true, served);
    int64_t ran_from_ns = served.begin_ns;
    vector_each (wait, &waits) {
        /* A goroutine's wait has rough ends, so one from before or after may seem to reach in. */
        int64_t middle_ns = wait->begin_ns + (wait->end_ns - wait->begin_ns) / 2;
        struct interval waited = interval_overlap(served, wait->begin_ns, wait->end_ns);
        if (tenure->goroutine && (middle_ns < served.begin_ns || middle_ns > served.end_ns) &&
            waited.end_ns - waited.begin_ns < 2 * LOOK_NS)
            continue;
        enum wait_kind kind = activity_doing(activity, wait)->kind;
        bool is_for_thread = kind == WAIT_CHILD || kind == WAIT_CONDITION || kind == WAIT_CHANNEL;
        add_gap(activity, tenure, (struct interval){ran_from_ns, waited.begin_ns}, stretches);
        add_stretch(stretches,
                    (struct stretch){waited, tenure, wait,
                                     is_for_thread ? RANK_AWAITING_THREAD : RANK_WAITING});
        ran_from_ns = waited.end_ns;
    }
    add_gap(activity, tenure, (struct interval){ran_from_ns, served.end_ns}, stretches);
}

static int compare_boundaries(const void *left, const void *right)
{
    return COMPARE(((const struct boundary *)left)->time_ns,
                   ((const struct boundary *)right)->time_ns);
}

/* Each rank has a clock, which runs while the rank counts, at the rate of one stretch's share. */
static void share_out(stretch_vector *stretches)
{
    AUTO_VECTOR VECTOR(struct boundary) boundaries = {0};
    vector_each (stretch, stretches) {
        vector_push(&boundaries, {.time_ns = stretch->interval.begin_ns, .stretch = stretch});
        vector_push(&boundaries,
                    {.time_ns = stretch->interval.end_ns, .stretch = stretch, .is_end = true});
    }
    vector_sort(&boundaries, compare_boundaries);
    double clocks[RANKS] = {0};
    int64_t open[RANKS] = {0};
    vector_each (boundary, &boundaries) {
        enum stretch_rank top = RANK_RUNNING;
        while (top < RANKS && !open[top])
            top++;
        if (top < RANKS)
            clocks[top] += (double)(boundary->time_ns - boundary[-1].time_ns) / (double)open[top];
        struct stretch *stretch = boundary->stretch;
        stretch->share_ns += boundary->is_end ? clocks[stretch->rank] : -clocks[stretch->rank];
        open[stretch->rank] += boundary->is_end ? -1 : 1;
    }
}

bool stretches_cut(const struct activity *activity, const tenure_vector *tenures,
                   struct interval whole, stretch_vector *stretches)
{
    bool is_sampled = !activity->has_waits || activity->moments.has_own_clock ||
                      activity_was_polled(activity, whole);
    vector_each (tenure, tenures) {
        cut_tenure(activity, tenure, whole, stretches);
        is_sampled |= tenure->goroutine != 0;
    }
    share_out(stretches);
    return is_sampled;
}
