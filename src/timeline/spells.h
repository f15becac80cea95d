/*
 * Cuts a request's time into spells, in each of which one of its threads ran or waited.
 *
 * Each moment goes to what the request's threads were doing. If there are several, one that runs
 * counts before any that waits, and a wait for another thread counts last, as that thread says
 * more. Equals share the moment.
 */
#pragma once

#include "base/clock.h"
#include "timeline/activity.h"
#include "timeline/requests.h"

/* How far off each polled wait may be: the time between two looks, at the usual rate. */
#define LOOK_NS (2500 * MICROSECOND)

enum spell_rank {
    RANK_RUNNING,
    RANK_WAITING,
    RANK_AWAITING_THREAD,
    RANK_UNSEEN, /* a goroutine that had neither waits nor CPU samples */
    RANKS
};

struct spell {
    struct interval interval;
    const struct tenure *tenure;
    const struct moment *wait; /* NULL: it ran, or was not seen to wait */
    enum spell_rank rank;
    double share_ns; /* of the request's duration */
};

typedef VECTOR(struct spell) spell_vector;

static inline struct interval interval_overlap(struct interval left, int64_t begin_ns,
                                               int64_t end_ns)
{
    return (struct interval){GREATER(left.begin_ns, begin_ns), LESSER(left.end_ns, end_ns)};
}

/* Returns whether short waits may be missing, so that a spell with none may hold some. */
bool spells_cut(const struct activity *activity, const tenure_vector *tenures,
                struct interval whole, spell_vector *spells);
/* The waits or CPU samples of the tenure's goroutine, or else of its thread. */
struct moment_list tenure_moments(const struct activity *activity, const struct tenure *tenure,
                                  bool of_waits, struct interval interval);
