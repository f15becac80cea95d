#include "timeline/causes.h"

#include <math.h>

enum {
    MOST_CAUSES = 6,
    LEAST_SHARE_PERCENT = 5,
    /* Fewer spans than this, of a name that typical requests lack, are judged by what is in them.
     */
    LEAST_NEW_SPANS = 5,
};

struct group {
    enum cause_kind kind;
    double extra_ns;
    double variance;
    VECTOR(const struct tally *) tallies;
};

struct groups {
    VECTOR(struct group) all;
    struct map places;
};

static void add_to_group(struct groups *groups, enum cause_kind kind, uint64_t key,
                         const struct tally *tally)
{
    struct map_entry *place = map_insert(&groups->places, hash_pair(key, kind));
    if (!place->number) {
        vector_push(&groups->all, {kind});
        place->number = groups->all.count;
    }
    struct group *group = &vector_at(&groups->all, place->number - 1);
    group->extra_ns += extra_of(tally->times);
    group->variance += tally->variance[COHORT_SLOW] + tally->variance[COHORT_TYPICAL];
    vector_push(&group->tallies, tally);
}

static void groups_deinit(struct groups *groups)
{
    vector_each (group, &groups->all)
        vector_free(&group->tallies);
    vector_free(&groups->all);
    map_deinit(&groups->places);
}

static const struct doing *doing_of(const struct comparison *comparison, const struct tally *tally)
{
    static const struct doing nothing = {0};
    return tally->kind == TALLY_BETWEEN ? &nothing
                                        : &comparison->activity->doings.items[tally->sample];
}

/* A goroutine that allocates while Go's collector marks is made to help it. */
static bool is_collecting(const struct comparison *comparison, const struct tally *tally)
{
    for (uint32_t node = tally->node; node; node = comparison->tree.items[node].parent)
        if (HAS_PREFIX(comparison->tree.items[node].name, "runtime.gcAssistAlloc",
                       "runtime.gcStart", "runtime.gcMarkDone", "runtime.deductSweepCredit",
                       "runtime.GC"))
            return true;
    return false;
}

static const char *state_of(const struct comparison *comparison, const struct tally *tally)
{
    if (is_collecting(comparison, tally))
        return wait_kind_names[WAIT_GC];
    if (tally->kind == TALLY_WAIT)
        return wait_kind_names[doing_of(comparison, tally)->kind];
    return tally->kind == TALLY_BETWEEN && comparison->is_sampled ? wait_kind_names[WAIT_OTHER]
                                                                  : CPU_STREAM_NAME;
}

static bool is_cpu(const char *state)
{
    return strcmp(state, CPU_STREAM_NAME) == 0;
}

static string_id function_of(const struct comparison *comparison, const struct tally *tally)
{
    return doing_of(comparison, tally)->has_stack ? doing_of(comparison, tally)->function : 0;
}

static bool are_more(const struct span_total *span)
{
    double slow = span->counts[COHORT_SLOW], typical = span->counts[COHORT_TYPICAL];
    if (typical < 0.5)
        return slow >= LEAST_NEW_SPANS;
    return slow - typical >= 1.5 &&
           (slow - typical) * span->times.ns[COHORT_TYPICAL] / typical >= extra_of(span->times) / 4;
}

static bool is_notable(const struct comparison *comparison, const struct group *group)
{
    return group->extra_ns * 100 >= extra_of(comparison->durations) * LEAST_SHARE_PERCENT &&
           (group->kind == CAUSE_MORE_SPANS || group->kind == CAUSE_LONGER_SPANS ||
            (group->kind == CAUSE_SPREAD_CPU && !comparison->is_sampled) ||
            group->extra_ns >= 2 * sqrt(group->variance));
}

static void group_first(const struct comparison *comparison, struct groups *groups)
{
    vector_each (tally, &comparison->tallies) {
        const char *state = state_of(comparison, tally);
        /* These strike wherever the request happens to be. */
        bool is_anywhere =
            state == wait_kind_names[WAIT_GC] || state == wait_kind_names[WAIT_RUNQUEUE];
        if (tally->span && are_more(&comparison->spans.items[tally->span]))
            add_to_group(groups, CAUSE_MORE_SPANS, tally->span, tally);
        else if (tally->kind != TALLY_BETWEEN)
            add_to_group(groups, is_cpu(state) ? CAUSE_FUNCTION : CAUSE_WAIT,
                         hash_pair(hash_bytes(state, strlen(state)),
                                   is_anywhere ? 0 : function_of(comparison, tally)),
                         tally);
        else if (is_cpu(state))
            add_to_group(groups, CAUSE_SPREAD_CPU, 0, tally);
        else if (tally->span)
            add_to_group(groups, CAUSE_LONGER_SPANS, tally->span, tally);
    }
}

/* Passes on the tallies of those groups of a kind that are not worth naming. */
static void dissolve(const struct comparison *comparison, struct groups *groups,
                     enum cause_kind kind)
{
    for (size_t i = 0; i < groups->all.count; i++) {
        struct group group = groups->all.items[i];
        if (group.kind != kind || is_notable(comparison, &group))
            continue;
        groups->all.items[i] = (struct group){kind};
        vector_each (tally, &group.tallies) {
            if (kind == CAUSE_FUNCTION)
                add_to_group(groups, CAUSE_SPREAD_CPU, 0, *tally);
            else if ((*tally)->span)
                add_to_group(groups, CAUSE_LONGER_SPANS, (*tally)->span, *tally);
        }
        vector_free(&group.tallies);
    }
}

typedef uint64_t tally_feature(const struct comparison *comparison, const struct tally *tally);

/* The heaviest of the tallies with the commonest value. NULL if those have too little of the group.
 */
static const struct tally *find_commonest(const struct comparison *comparison,
                                          const struct group *group, tally_feature *feature,
                                          double least_share)
{
    CLEANUP(groups_deinit) struct groups values = {0};
    vector_each (tally, &group->tallies)
        add_to_group(&values, group->kind, feature(comparison, *tally), *tally);
    const struct group *best = values.all.items;
    vector_each (value, &values.all)
        best = value->extra_ns > best->extra_ns ? value : best;
    if (!best || best->extra_ns < group->extra_ns * least_share)
        return NULL;
    const struct tally *heaviest = *best->tallies.items;
    vector_each (tally, &best->tallies)
        heaviest = extra_of((*tally)->times) > extra_of(heaviest->times) ? *tally : heaviest;
    return heaviest;
}

static uint64_t by_state(const struct comparison *comparison, const struct tally *tally)
{
    return hash_bytes(state_of(comparison, tally), strlen(state_of(comparison, tally)));
}

static uint64_t by_function(const struct comparison *comparison, const struct tally *tally)
{
    return function_of(comparison, tally);
}

static uint64_t by_object(const struct comparison *comparison, const struct tally *tally)
{
    return doing_of(comparison, tally)->on;
}

static uint64_t by_span(const struct comparison *comparison, const struct tally *tally)
{
    (void)comparison;
    return tally->span;
}

/* The innermost frame that has most of the group below it. */
static const char *common_caller(const struct comparison *comparison, const struct group *group)
{
    AUTO_FREE double *below = must_calloc(comparison->tree.count, sizeof *below);
    vector_each (tally, &group->tallies)
        below[(*tally)->node] += extra_of((*tally)->times);
    for (size_t node = comparison->tree.count; node-- > 1;) {
        if (below[node] >= group->extra_ns * 0.75)
            return comparison->tree.items[node].name;
        below[comparison->tree.items[node].parent] += below[node];
    }
    return "";
}

static const char *commonest_note(const struct comparison *comparison, string_id span)
{
    vector_each (note, &comparison->notes)
        if (note->span == span &&
            extra_of(note->times) > extra_of(comparison->spans.items[span].times) / 2)
            return string_table_get(&comparison->texts, note->text);
    return "";
}

static void find_holder(const struct comparison *comparison, const struct doing *waiter,
                        struct cause *cause)
{
    vector_each (lock, &comparison->held_locks.all) {
        if (lock->on != waiter->on || lock->function != waiter->function || !lock->holders.count)
            continue;
        cause->holder = lock->holders.items;
        cause->is_deadlocked = lock->is_deadlocked;
        return;
    }
}

static struct cause describe(const struct comparison *comparison, const struct group *group)
{
    const struct profile *profile = &comparison->activity->profile;
    const struct tally *state = find_commonest(comparison, group, by_state, -INFINITY);
    const struct tally *function = find_commonest(comparison, group, by_function, 0.5);
    const struct tally *object = find_commonest(comparison, group, by_object, 0.5);
    const struct tally *span = find_commonest(comparison, group, by_span, 0.5);
    struct cause cause = {
        .kind = group->kind,
        .extra_ns = group->extra_ns,
        /* What little was seen inside longer spans is not enough to name. */
        .state = state && group->kind != CAUSE_LONGER_SPANS ? state_of(comparison, state)
                                                            : wait_kind_names[WAIT_OTHER],
        .function = function ? profile_string(profile, function_of(comparison, function)) : "",
        .on = object ? profile_string(profile, doing_of(comparison, object)->on) : "",
        .span = span ? string_table_get(&comparison->texts, span->span) : "",
        .note = span && span->span ? commonest_note(comparison, span->span) : "",
        .example = state ? state->example : 0,
    };
    if (group->kind == CAUSE_LONGER_SPANS || group->kind == CAUSE_SPREAD_CPU)
        cause.function = cause.on = "";
    if (group->kind == CAUSE_SPREAD_CPU && group->extra_ns >= 2 * sqrt(group->variance))
        cause.function = common_caller(comparison, group);
    if (group->kind == CAUSE_MORE_SPANS && span) {
        const double *counts = comparison->spans.items[span->span].counts;
        cause.more_spans = counts[COHORT_SLOW] - counts[COHORT_TYPICAL];
    }
    if (group->kind == CAUSE_WAIT && object)
        find_holder(comparison, doing_of(comparison, object), &cause);
    return cause;
}

static int larger_first(const void *left, const void *right)
{
    return COMPARE(((const struct cause *)right)->extra_ns, ((const struct cause *)left)->extra_ns);
}

void causes_find(const struct comparison *comparison, cause_vector *causes)
{
    CLEANUP(groups_deinit) struct groups groups = {0};
    group_first(comparison, &groups);
    dissolve(comparison, &groups, CAUSE_FUNCTION);
    dissolve(comparison, &groups, CAUSE_WAIT);
    dissolve(comparison, &groups, CAUSE_SPREAD_CPU);
    vector_each (group, &groups.all)
        if (group->tallies.count && is_notable(comparison, group))
            vector_push(causes, describe(comparison, group));
    struct group unserved = {.kind = CAUSE_UNSERVED, .extra_ns = extra_of(comparison->unserved)};
    if (is_notable(comparison, &unserved)) {
        vector_push(causes, describe(comparison, &unserved));
        vector_last(causes).on = ON_NO_THREAD;
    }
    vector_sort(causes, larger_first);
    causes->count = LESSER(causes->count, MOST_CAUSES);
    double named_ns = 0;
    vector_each (cause, causes)
        named_ns += cause->extra_ns;
    /* The slow ones may have saved some time elsewhere. */
    vector_each (cause, causes)
        cause->share = cause->extra_ns / GREATER(named_ns, extra_of(comparison->durations));
}
