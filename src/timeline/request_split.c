#include "timeline/request_split.h"

enum rank {
    RANK_RUNNING,
    RANK_WAITING,
    RANK_AWAITING_THREAD,
    RANKS
};

struct piece {
    struct interval interval;
    const struct moment *wait; /* NULL: it ran */
    enum rank rank;
    double share_ns;
};

typedef VECTOR(struct piece) piece_vector;

struct boundary {
    int64_t time_ns;
    struct piece *piece;
    bool is_end;
};

static struct interval overlap(struct interval left, int64_t begin_ns, int64_t end_ns)
{
    return (struct interval){GREATER(left.begin_ns, begin_ns), LESSER(left.end_ns, end_ns)};
}

static void add_piece(piece_vector *pieces, struct piece piece)
{
    if (piece.interval.begin_ns < piece.interval.end_ns)
        vector_push(pieces, piece);
}

static void cut_tenure(const struct activity *activity, uint32_t tid, struct interval tenure,
                       piece_vector *pieces)
{
    struct moment_list waits = activity_during(activity, tid, true, tenure);
    int64_t ran_from_ns = tenure.begin_ns;
    vector_each (wait, &waits) {
        struct interval waited = overlap(tenure, wait->begin_ns, wait->end_ns);
        enum wait_kind kind = activity_doing(activity, wait)->kind;
        bool is_for_thread = kind == WAIT_CHILD || kind == WAIT_CONDITION || kind == WAIT_CHANNEL;
        add_piece(pieces, (struct piece){.interval = {ran_from_ns, waited.begin_ns}});
        add_piece(pieces,
                  (struct piece){.interval = waited,
                                 .wait = wait,
                                 .rank = is_for_thread ? RANK_AWAITING_THREAD : RANK_WAITING});
        ran_from_ns = waited.end_ns;
    }
    add_piece(pieces, (struct piece){.interval = {ran_from_ns, tenure.end_ns}});
}

static int compare_boundaries(const void *left, const void *right)
{
    return COMPARE(((const struct boundary *)left)->time_ns,
                   ((const struct boundary *)right)->time_ns);
}

/* Each rank has a clock, which runs while the rank counts, at the rate of one piece's share. */
static void share_out(piece_vector *pieces)
{
    AUTO_VECTOR VECTOR(struct boundary) boundaries = {0};
    vector_each (piece, pieces) {
        vector_push(&boundaries, {.time_ns = piece->interval.begin_ns, .piece = piece});
        vector_push(&boundaries,
                    {.time_ns = piece->interval.end_ns, .piece = piece, .is_end = true});
    }
    vector_sort(&boundaries, compare_boundaries);
    double clocks[RANKS] = {0};
    int64_t open[RANKS] = {0};
    vector_each (boundary, &boundaries) {
        enum rank top = RANK_RUNNING;
        while (top < RANKS && !open[top])
            top++;
        if (top < RANKS)
            clocks[top] += (double)(boundary->time_ns - boundary[-1].time_ns) / (double)open[top];
        struct piece *piece = boundary->piece;
        piece->share_ns += boundary->is_end ? clocks[piece->rank] : -clocks[piece->rank];
        open[piece->rank] += boundary->is_end ? -1 : 1;
    }
}

static int64_t sampled_cpu(const struct activity *activity, uint32_t tid, struct interval tenure)
{
    struct moment_list samples = activity_during(activity, tid, false, tenure);
    int64_t sum_ns = 0;
    vector_each (sample, &samples) {
        struct interval part = overlap(tenure, sample->begin_ns, sample->end_ns);
        sum_ns += part.end_ns - part.begin_ns;
    }
    return sum_ns;
}

void request_split_init(struct request_split *split, const struct activity *activity,
                        const struct recorded_request *request, const tenure_vector *tenures)
{
    struct interval whole = {request->begin_ns, request->begin_ns + request->duration_ns};
    *split =
        (struct request_split){.is_known = activity->has_waits && !activity->moments.has_own_clock,
                               .is_sampled = activity_was_polled(activity, whole)};
    if (!split->is_known)
        return;
    AUTO_VECTOR piece_vector pieces = {0};
    double sampled_ns = 0;
    vector_each (tenure, tenures) {
        struct interval part = overlap(whole, tenure->begin_ns, tenure->end_ns);
        cut_tenure(activity, tenure->tid, part, &pieces);
        sampled_ns += split->is_sampled ? (double)sampled_cpu(activity, tenure->tid, part) : 0;
    }
    share_out(&pieces);

    /* Sums are rounded, and not their parts, so that nothing is lost to rounding. */
    int64_t duration_ns = whole.end_ns - whole.begin_ns;
    int64_t given_ns = 0;
    double sum_ns = 0;
    vector_each (piece, &pieces) {
        sum_ns += piece->share_ns;
        int64_t ns = (sum_ns < (double)duration_ns ? llround(sum_ns) : duration_ns) - given_ns;
        given_ns += ns;
        if (!piece->wait)
            split->cpu_ns += ns;
        else if (ns)
            wait_rows_add(&split->waits, activity, piece->wait, piece->interval, ns);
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
