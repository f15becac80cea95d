#include "report/explanation.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"
#include "profile/units.h"

enum {
    TIME_WIDTH = 10
};

static struct figure format_time(double ns)
{
    return format_value(llround(ns), "ns", "auto");
}

void explanation_add_headline(struct buffer *out, const struct finding *finding)
{
    const struct comparison *comparison = &finding->comparison;
    uint64_t count = comparison->counts[COHORT_SLOW];
    if (finding->kind == FINDING_HUNG && count > 1)
        buffer_printf(out, "%" PRIu64 " requests hung, and were unfinished after", count);
    else if (finding->kind == FINDING_HUNG)
        buffer_printf(out, "request %" PRIu64 " hung, and was unfinished after", finding->slowest);
    else if (finding->kind == FINDING_ONE)
        buffer_printf(out, "request %" PRIu64 " took", finding->slowest);
    else if (count > 1)
        buffer_printf(out, "the slowest 1%% of %" PRIu64 " take", finding->peers);
    else
        buffer_printf(out, "the slowest of %" PRIu64 " takes", finding->peers);
    buffer_printf(out, " %s", format_time(comparison->durations.ns[COHORT_SLOW]).text);
    if (comparison->counts[COHORT_TYPICAL])
        buffer_printf(out, ", against %s",
                      format_time(comparison->durations.ns[COHORT_TYPICAL]).text);
    else
        buffer_add_string(out, "; no other of its name finished");
}

static void add_wait(struct buffer *out, const struct cause *cause)
{
    static const struct {
        const char *alone;
        const char *before_object;
    } phrases[WAIT_KINDS] = {
        [WAIT_OTHER] = {"waiting", "waiting on"},
        [WAIT_LOCK] = {"waiting for a lock", "waiting for the lock"},
        [WAIT_CONDITION] = {"waiting for a condition", "waiting for the condition"},
        [WAIT_CHANNEL] = {"waiting on a channel", "waiting on the channel"},
        [WAIT_SLEEP] = {"sleeping", "sleeping on"},
        [WAIT_NETWORK] = {"waiting for the network", "waiting for the network peer"},
        [WAIT_PIPE] = {"waiting on a pipe", "waiting on"},
        [WAIT_DISK] = {"waiting for the disk", "waiting for the disk, on"},
        [WAIT_POLL] = {"waiting in a poll", "waiting in a poll of"},
        [WAIT_CHILD] = {"waiting for a child", "waiting for the child"},
        [WAIT_GC] = {"garbage collection", "garbage collection of"},
        [WAIT_RUNQUEUE] = {"waiting for a core", "waiting for the core"},
    };
    enum wait_kind kind = wait_kind_named(cause->state);
    if (*cause->on)
        buffer_printf(out, "%s %s", phrases[kind].before_object, cause->on);
    else
        buffer_add_string(out, phrases[kind].alone);
    if (*cause->function)
        buffer_printf(out, " in %s", cause->function);
    else if (kind == WAIT_OTHER)
        buffer_add_string(out, ", each time too briefly to be given a stack");
}

static void add_holder(struct buffer *out, const struct activity *activity,
                       const struct cause *cause)
{
    AUTO_VECTOR deed_vector deeds = {0};
    activity_sum_deeds(activity, cause->holder->tid, &cause->holder->intervals, &deeds);
    buffer_printf(out, "; %sheld by thread %s", cause->is_deadlocked ? "a deadlock: " : "",
                  profile_string(&activity->profile, cause->holder->name));
    if (deeds.count) {
        buffer_add_string(out, ", in ");
        activity_add_path(activity, deeds.items->sample, out);
    }
}

void explanation_add_cause(struct buffer *out, const struct finding *finding,
                           const struct cause *cause)
{
    if (cause->kind == CAUSE_MORE_SPANS)
        buffer_printf(out, "%.0f more %s spans", cause->more_spans, cause->span);
    else if (cause->kind == CAUSE_LONGER_SPANS)
        buffer_printf(out, "longer %s spans", cause->span);
    else if (cause->kind == CAUSE_UNSERVED)
        buffer_add_string(out, "with no thread at work on it, as in a queue or between two events");
    else if (cause->kind == CAUSE_WAIT)
        add_wait(out, cause);
    else if (!*cause->function)
        buffer_add_string(out, "running, with too few samples to say where");
    else
        buffer_printf(out, "running in %s%s",
                      cause->kind == CAUSE_SPREAD_CPU ? "various functions below " : "",
                      cause->function);
    if (cause->holder)
        add_holder(out, finding->comparison.activity, cause);
    if (*cause->span && cause->kind != CAUSE_MORE_SPANS && cause->kind != CAUSE_LONGER_SPANS)
        buffer_printf(out, "; in the span %s", cause->span);
    if (*cause->note)
        buffer_printf(out, ": %s", cause->note);
}

double explanation_add_remainder(struct buffer *out, const struct finding *finding)
{
    const struct comparison *comparison = &finding->comparison;
    double difference_ns = extra_of(comparison->durations), left_ns = difference_ns;
    vector_each (cause, &finding->causes)
        left_ns -= cause->extra_ns;
    if (!finding->is_slow)
        buffer_add_string(out, "that is not slow enough to have a cause");
    else if (comparison->is_sampled && left_ns > difference_ns / 2)
        buffer_printf(out,
                      "too few samples (%" PRIu64
                      ") to name %s cause; record for longer, or with a higher --cpu and --waits",
                      comparison->slow_samples, finding->causes.count ? "a further" : "a");
    else if (fabs(left_ns) >= difference_ns / 200)
        buffer_add_string(out, left_ns > 0 ? "the remainder" : "saved elsewhere");
    return left_ns;
}

static void add_line(struct buffer *out, double ns, double share, struct buffer *words)
{
    buffer_add_aligned(out, format_time(ns).text, TIME_WIDTH);
    if (share > 0)
        buffer_printf(out, " %3.0f%%  ", share * 100);
    else
        buffer_add_string(out, "       ");
    escape_printable(out, buffer_text(words));
    buffer_add_char(out, '\n');
    words->count = 0;
}

void explanation_add_text(struct buffer *out, const struct finding *finding)
{
    escape_printable(out, text_of(finding->name));
    buffer_add_string(out, ": ");
    explanation_add_headline(out, finding);
    buffer_add_char(out, '\n');
    AUTO_BUFFER struct buffer words = {0};
    vector_each (cause, &finding->causes) {
        explanation_add_cause(&words, finding, cause);
        add_line(out, cause->extra_ns, cause->share, &words);
    }
    double left_ns = explanation_add_remainder(&words, finding);
    if (words.count)
        add_line(out, left_ns,
                 finding->is_slow ? left_ns / extra_of(finding->comparison.durations) : 0, &words);
}

void explanation_add_cause_json(struct json_writer *json, const struct finding *finding,
                                const struct cause *cause)
{
    static const char *const kinds[] = {
        [FINDING_HUNG] = "hung", [FINDING_SLOWEST] = "slowest", [FINDING_ONE] = "one"};
    const struct comparison *comparison = &finding->comparison;
    AUTO_BUFFER struct buffer words = {0};
    explanation_add_cause(&words, finding, cause);
    json_add_string(json, "name", finding->name);
    json_add_string(json, "cause", cause->state);
    json_add_string(json, "function", cause->function);
    json_add_string(json, "on", cause->on);
    json_add_number(json, "extra_ns", llround(cause->extra_ns));
    json_add_real(json, "share", cause->share);
    json_add_string(
        json, "holder",
        cause->holder ? profile_string(&comparison->activity->profile, cause->holder->name) : "");
    json_add_string(json, "span", cause->span);
    json_add_string(json, "note", cause->note);
    json_add_real(json, "more_spans", cause->more_spans);
    json_add_text(json, "text", buffer_text(&words));
    json_add_unsigned(json, "example", cause->example ?: finding->slowest);
    json_add_string(json, "requests", kinds[finding->kind]);
    json_add_number(json, "slow_ns", llround(comparison->durations.ns[COHORT_SLOW]));
    json_add_number(json, "typical_ns", llround(comparison->durations.ns[COHORT_TYPICAL]));
}
