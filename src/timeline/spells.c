#include "timeline/spells.h"

struct boundary {
    int64_t time_ns;
    struct spell *spell;
    bool is_end;
};

static void add_spell(spell_vector *spells, struct spell spell)
{
    if (spell.interval.begin_ns < spell.interval.end_ns)
        vector_push(spells, spell);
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

/* A recorder only looks at goroutines now and then. */
static bool is_polled(const struct activity *activity, const struct tenure *tenure)
{
    return tenure->goroutine && !activity->moments.are_traced;
}

static void add_gap(const struct activity *activity, const struct tenure *tenure,
                    struct interval gap, spell_vector *spells)
{
    struct moment_list samples = is_polled(activity, tenure)
                                     ? tenure_moments(activity, tenure, false, gap)
                                     : (struct moment_list){0};
    int64_t sampled_ns = 0;
    vector_each (sample, &samples)
        sampled_ns += sample->end_ns - sample->begin_ns;
    bool is_unseen = is_polled(activity, tenure) && sampled_ns < (gap.end_ns - gap.begin_ns) / 4;
    add_spell(spells, (struct spell){gap, tenure, NULL, is_unseen ? RANK_UNSEEN : RANK_RUNNING});
}

static void cut_tenure(const struct activity *activity, const struct tenure *tenure,
                       struct interval whole, spell_vector *spells)
{
    struct interval served = interval_overlap(whole, tenure->begin_ns, tenure->end_ns);
    struct moment_list waits = tenure_moments(activity, tenure, true, served);
    int64_t ran_from_ns = served.begin_ns;
    vector_each (wait, &waits) {
        /* A goroutine's wait has rough ends, so one from before or after may seem to reach in. */
        int64_t middle_ns = wait->begin_ns + (wait->end_ns - wait->begin_ns) / 2;
        struct interval waited = interval_overlap(served, wait->begin_ns, wait->end_ns);
        if (is_polled(activity, tenure) &&
            (middle_ns < served.begin_ns || middle_ns > served.end_ns) &&
            waited.end_ns - waited.begin_ns < 2 * LOOK_NS)
            continue;
        enum wait_kind kind = activity_doing(activity, wait)->kind;
        bool is_for_thread = kind == WAIT_CHILD || kind == WAIT_CONDITION || kind == WAIT_CHANNEL;
        add_gap(activity, tenure, (struct interval){ran_from_ns, waited.begin_ns}, spells);
        add_spell(spells, (struct spell){waited, tenure, wait,
                                         is_for_thread ? RANK_AWAITING_THREAD : RANK_WAITING});
        ran_from_ns = waited.end_ns;
    }
    add_gap(activity, tenure, (struct interval){ran_from_ns, served.end_ns}, spells);
}

static int compare_boundaries(const void *left, const void *right)
{
    return COMPARE(((const struct boundary *)left)->time_ns,
                   ((const struct boundary *)right)->time_ns);
}

/* Each rank has a clock, which runs while the rank counts, at the rate of one spell's share. */
static void share_out(spell_vector *spells)
{
    AUTO_VECTOR VECTOR(struct boundary) boundaries = {0};
    vector_each (spell, spells) {
        vector_push(&boundaries, {.time_ns = spell->interval.begin_ns, .spell = spell});
        vector_push(&boundaries,
                    {.time_ns = spell->interval.end_ns, .spell = spell, .is_end = true});
    }
    vector_sort(&boundaries, compare_boundaries);
    double clocks[RANKS] = {0};
    int64_t open[RANKS] = {0};
    vector_each (boundary, &boundaries) {
        enum spell_rank top = RANK_RUNNING;
        while (top < RANKS && !open[top])
            top++;
        if (top < RANKS)
            clocks[top] += (double)(boundary->time_ns - boundary[-1].time_ns) / (double)open[top];
        struct spell *spell = boundary->spell;
        spell->share_ns += boundary->is_end ? clocks[spell->rank] : -clocks[spell->rank];
        open[spell->rank] += boundary->is_end ? -1 : 1;
    }
}

bool spells_cut(const struct activity *activity, const tenure_vector *tenures,
                struct interval whole, spell_vector *spells)
{
    bool is_sampled = !activity->has_waits || activity->moments.has_own_clock ||
                      activity_was_polled(activity, whole);
    vector_each (tenure, tenures) {
        cut_tenure(activity, tenure, whole, spells);
        is_sampled |= is_polled(activity, tenure);
    }
    share_out(spells);
    return is_sampled;
}
