#include "diff/diff.h"

#include <math.h>

#include "diff/sampling_error.h"
#include "recording/chunk.h"
#include "report/places.h"

static void add_to(struct measurement *sum, struct measurement more)
{
    sum->value += more.value;
    sum->variance += more.variance;
}

static void add_samples(struct diff *diff, struct diff_run *run, const struct view *view)
{
    AUTO_PLACES struct places places;
    places_init(&places, view, false);
    AUTO_FREE string_id *names = must_calloc(places.all.count + 1, sizeof *names);
    for (uint32_t place = 0; place < places.all.count; place++)
        names[place] = string_table_intern(&diff->names, places_title(&places, place));
    size_t count = string_table_size(&diff->names) + 1;
    memset(vector_extend(&run->costs, count), 0, count * sizeof *run->costs.items);
    AUTO_FREE const struct sample **counted_in = must_calloc(count, sizeof(struct sample *));
    AUTO_VECTOR u32_vector stack = {0};
    struct sampling_error error = sampling_error_of(view);
    /* Of a profile whose unit differs from the first one's. */
    double factor = unit_scale(1, view_sample_unit(view), diff->unit).value;
    factor = strcmp(view_sample_unit(view), diff->unit) == 0 ? 1 : factor;
    vector_each (sample, &view->profile->samples) {
        struct measurement cost = {factor * (double)view_weight(view, sample).sum,
                                   factor * factor * sampling_error_variance(&error, sample)};
        if (cost.value == 0)
            continue;
        places_of_sample(&places, sample, &stack);
        string_id caller = 0;
        vector_each (place, &stack) {
            string_id name = names[*place];
            if (counted_in[name] != sample) {
                add_to(&run->costs.items[name].cum, cost);
                uint64_t *called = &map_insert(&diff->calls, map_key_pair(name, caller))->number;
                *called += (uint64_t)fmin(fabs(cost.value), 0x1p62);
            }
            counted_in[name] = sample;
            caller = name;
        }
        add_to(&run->costs.items[caller].flat, cost);
    }
}

/* Samples that the recorder lost are no doing of the program's, and were like those that it kept.
 */
static void share_out_lost(struct diff *diff, struct diff_run *run)
{
    string_id lost = string_table_intern(&diff->names, FRAME_LOST);
    double lost_cost = diff_run_cost(run, lost).flat.value, kept = -lost_cost;
    vector_each (cost, &run->costs)
        kept += cost->flat.value;
    if (lost_cost <= 0 || kept <= 0)
        return;
    run->costs.items[lost] = (struct function_cost){0};
    double factor = 1 + lost_cost / kept;
    vector_each (cost, &run->costs)
        *cost = (struct function_cost){
            {cost->flat.value * factor, cost->flat.variance * factor * factor},
            {cost->cum.value * factor, cost->cum.variance * factor * factor}};
}

struct error *diff_add_run(struct diff *diff, enum side side, const struct view *view,
                           struct request_table *requests)
{
    const char *unit = view_sample_unit(view);
    if (!diff->type) {
        diff->type = copy_string(view_type_name(view).text);
        diff->unit = copy_string(unit);
        diff->is_of_waits = view->shows_waits;
    }
    if (strcmp(unit, diff->unit) != 0 && !units_convertible(unit, diff->unit))
        return error_new("it has %s in %s, and the first has it in %s", diff->type, unit,
                         diff->unit);
    vector_push(&diff->runs, {.side = side, .costs = {0}, .scale = 1, .requests = *requests});
    *requests = (struct request_table){0};
    struct diff_run *run = &vector_last(&diff->runs);
    request_table_sort(&run->requests);
    add_samples(diff, run, view);
    share_out_lost(diff, run);
    diff->run_counts[side]++;
    return NULL;
}

/* The part of its change that is certain. */
static double sure_part(const struct diff_row *row)
{
    return fmax(fmax(row->change.low, -row->change.high), 0);
}

static int compare_rows(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    return COMPARE(a->percentile > 0, b->percentile > 0)
               ?: COMPARE(b->verdict == VERDICT_MORE, a->verdict == VERDICT_MORE)
               ?: COMPARE(sure_part(b), sure_part(a))
               ?: COMPARE(b->change.before + b->change.after, a->change.before + a->change.after)
               ?: strcmp(a->name, b->name) ?: COMPARE(a->percentile, b->percentile);
}

void diff_finish(struct diff *diff, struct warnings *warnings)
{
    vector_each (run, &diff->runs)
        vector_each (cost, &run->costs)
            diff->totals[run->side] += cost->flat.value / (double)diff->run_counts[run->side];
    diff_add_functions(diff, diff_find_scales(diff));
    diff_add_requests(diff, warnings);
    vector_sort(&diff->rows, compare_rows);
}

bool diff_row_fails(const struct diff_row *row, double share)
{
    return row->verdict == VERDICT_MORE && !row->is_negligible &&
           row->change.low > share * row->change.before;
}

void diff_deinit(struct diff *diff)
{
    vector_each (run, &diff->runs) {
        vector_free(&run->costs);
        request_table_deinit(&run->requests);
    }
    vector_each (row, &diff->rows)
        free(row->includes);
    vector_free(&diff->runs);
    vector_free(&diff->rows);
    string_table_deinit(&diff->names);
    map_deinit(&diff->calls);
    free(diff->type);
    free(diff->unit);
}
