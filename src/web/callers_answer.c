/* One function between its callers and its callees, with the figures of -peek. */
#include "report/report.h"
#include "web/frames.h"
#include "web/profiles.h"

enum {
    MOST_NEIGHBOURS = 200
};

struct neighbour {
    uint32_t place;
    struct weight weight;
    const struct sample *counted_in;
};

static void add_neighbour(struct neighbour *all, uint32_t place, const struct sample *sample,
                          struct weight weight)
{
    if (all[place].counted_in != sample)
        weight_add(&all[place].weight, weight);
    all[place].counted_in = sample;
    all[place].place = place;
}

static int heavier_first(const void *left, const void *right)
{
    const struct neighbour *a = left, *b = right;
    return COMPARE(llabs(b->weight.sum), llabs(a->weight.sum)) ?: COMPARE(a->place, b->place);
}

static void write_neighbours(const struct view *view, struct places *places, const char *key,
                             struct neighbour *all, struct json_writer *out)
{
    qsort(all, places->all.count, sizeof *all, heavier_first);
    size_t count = 0;
    json_open(out, key, '{');
    json_open(out, "rows", '[');
    for (; count < places->all.count && all[count].weight.sum; count++) {
        if (count >= MOST_NEIGHBOURS)
            continue;
        json_open(out, NULL, '{');
        json_add_string(out, "name", places_title(places, all[count].place));
        json_add_string(out, "function", frame_identity(places, all[count].place));
        json_add_cost(out, "cost", view, weight_value(all[count].weight));
        json_close(out);
    }
    json_close(out);
    json_add_unsigned(out, "count", count);
    json_close(out);
}

/* The one with the most flat cost, for a page that names none. */
static const char *costliest(const struct view *view, struct places *places)
{
    AUTO_FREE struct neighbour *leaves = must_calloc(places->all.count + 1, sizeof *leaves);
    AUTO_VECTOR u32_vector stack = {0};
    vector_each (sample, &view->profile->samples) {
        places_of_sample(places, sample, &stack);
        if (stack.count)
            add_neighbour(leaves, vector_last(&stack), sample, view_weight(view, sample));
    }
    qsort(leaves, places->all.count, sizeof *leaves, heavier_first);
    return leaves->weight.sum ? frame_identity(places, leaves->place) : "";
}

struct error *answer_callers(struct profiles *profiles, struct question *question)
{
    struct chosen_view *chosen;
    TRY(profiles_choose(profiles, question, REPORT_RANKS, &chosen));
    const struct view *view = &chosen->view;
    AUTO_PLACES struct places places;
    places_init(&places, view, false);
    const char *name = question_text(question, "function", "");
    name = *name ? name : costliest(view, &places);
    size_t count = places.all.count + 1;
    AUTO_FREE bool *is_it = must_calloc(count, sizeof *is_it);
    for (uint32_t place = 0; place < places.all.count; place++)
        is_it[place] = strcmp(frame_identity(&places, place), name) == 0;

    AUTO_FREE struct neighbour *callers = must_calloc(count, sizeof *callers);
    AUTO_FREE struct neighbour *callees = must_calloc(count, sizeof *callees);
    struct weight flat = {0}, cum = {0};
    bool is_found = false;
    AUTO_VECTOR u32_vector stack = {0};
    vector_each (sample, &view->profile->samples) {
        struct weight weight = view_weight(view, sample);
        bool has_it = false;
        places_of_sample(&places, sample, &stack);
        vector_each (place, &stack) {
            has_it |= is_it[*place];
            if (place > stack.items && is_it[*place] != is_it[place[-1]])
                add_neighbour(is_it[*place] ? callers : callees, is_it[*place] ? place[-1] : *place,
                              sample, weight);
        }
        if (has_it)
            weight_add(&cum, weight);
        if (has_it && is_it[vector_last(&stack)])
            weight_add(&flat, weight);
        is_found |= has_it && weight.sum;
    }
    struct json_writer *out = question->out;
    json_add_string(out, "function", name);
    json_add_flag(out, "is_found", is_found);
    json_add_cost(out, "flat", view, weight_value(flat));
    json_add_cost(out, "cum", view, weight_value(cum));
    write_neighbours(view, &places, "callers", callers, out);
    write_neighbours(view, &places, "callees", callees, out);
    return NULL;
}
