/* Two rows for each name of a request: its median time, and its 99th percentile. */
#include <math.h>

#include "diff/diff.h"

/* How far from the rank the order statistics are that give its error, in standard deviations. */
#define RANK_REACH 2.5
/* Of all requests' time. A name that has less fails no build. */
#define NEGLIGIBLE_SHARE 0.01

/* Requests are slow in bursts, so their percentiles differ by more than their number suggests. */
static const struct percentile {
    size_t percent;
    double drift;
} percentiles[] = {{.percent = 50, .drift = 0.05}, {.percent = 99, .drift = 0.15}};

struct named_runs {
    VECTOR(struct named_run {
        enum side side;
        const struct request_row *row;
    }) runs;
    size_t counts[SIDES];
    double total_ns;
};

/* It assumes no distribution: the number of requests below the true percentile is binomial. */
static struct measurement measure(const struct request_row *row, size_t percent)
{
    double count = (double)row->durations.count, share = (double)percent / 100;
    double value = (double)request_row_percentile(row, percent);
    double reach = RANK_REACH * sqrt(count * share * (1 - share));
    double low = floor(count * share - reach) - 1, high = ceil(count * share + reach) - 1;
    double distance = fmax(value - (double)row->durations.items[(size_t)fmax(low, 0)],
                           (double)row->durations.items[(size_t)fmin(high, count - 1)] - value);
    /* With so few, the true one may be beyond them all. */
    bool is_too_rare = count * (1 - share) < 3;
    return (struct measurement){value,
                                pow(fmax(distance / RANK_REACH, is_too_rare ? value / 2 : 0), 2)};
}

static void add_row(struct diff *diff, const struct named_runs *named,
                    const struct percentile *percentile, double risk, bool is_negligible)
{
    struct side_sum sums[SIDES] = {0};
    vector_each (run, &named->runs)
        side_sum_add(&sums[run->side], measure(run->row, percentile->percent));
    struct change change = change_between(&sums[BEFORE], &sums[AFTER], percentile->drift, risk);
    /* A slower machine lengthens a request's work, and not its waits. The interval allows for both.
     */
    double by_machine = change.after - change.after / diff->machine;
    change.low -= fmax(by_machine, 0);
    change.high -= fmin(by_machine, 0);
    vector_push(&diff->rows, {.name = named->runs.items->row->name,
                              .percentile = (int)percentile->percent,
                              .change = change,
                              .verdict = verdict_of(change),
                              .is_negligible = is_negligible});
}

static double gather(const struct diff *diff, struct map *by_name)
{
    CLEANUP(string_table_deinit) struct string_table names = {0};
    double total_ns = 0;
    vector_each (run, &diff->runs)
        vector_each (row, &run->requests.rows) {
            if (!row->durations.count)
                continue;
            struct map_entry *entry = map_insert(by_name, string_table_intern(&names, row->name));
            struct named_runs *named = entry->pointer =
                entry->pointer ?: must_calloc(1, sizeof *named);
            vector_push(&named->runs, {.side = run->side, .row = row});
            named->counts[run->side]++;
            vector_each (duration, &row->durations) {
                named->total_ns += (double)*duration;
                total_ns += (double)*duration;
            }
        }
    return total_ns;
}

void diff_add_requests(struct diff *diff, struct warnings *warnings)
{
    CLEANUP(map_deinit) struct map by_name = {0};
    double total_ns = gather(diff, &by_name);
    size_t one_sided = 0, row_count = by_name.count * COUNT_OF(percentiles);
    map_each (entry, &by_name) {
        AUTO_FREE struct named_runs *named = entry->pointer;
        bool is_on_both = named->counts[BEFORE] && named->counts[AFTER];
        one_sided += !is_on_both;
        for (size_t i = 0; is_on_both && i < COUNT_OF(percentiles); i++)
            add_row(diff, named, &percentiles[i], DIFF_RISK / (double)row_count,
                    named->total_ns < NEGLIGIBLE_SHARE * total_ns);
        vector_free(&named->runs);
    }
    if (one_sided)
        warnings_add(warnings, "%zu name(s) of requests are on one side only, and are not compared",
                     one_sided);
}
