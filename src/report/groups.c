#include "report/groups.h"

uint32_t *groups_create(const struct places *places)
{
    size_t size = places->all.count * sizeof(uint32_t);
    return memset(must_malloc(size), 0xff, size);
}

struct group_cost *sum_groups(const struct view *view, const struct places *places,
                              const uint32_t *groups, size_t group_count)
{
    struct group_cost *costs = must_calloc(group_count, sizeof *costs);
    AUTO_FREE const struct sample **last_sample = must_calloc(group_count, sizeof(void *));
    AUTO_VECTOR u32_vector stack = {0};
    vector_each (sample, &view->profile->samples) {
        struct weight weight = view_weight(view, sample);
        places_of_sample(places, sample, &stack);
        vector_each (place, &stack) {
            uint32_t group = groups[*place];
            if (group == NO_GROUP)
                continue;
            if (last_sample[group] != sample)
                weight_add(&costs[group].cum, weight);
            last_sample[group] = sample;
            if (place == &vector_last(&stack))
                weight_add(&costs[group].flat, weight);
        }
    }
    return costs;
}

void write_group_cost(const struct view *view, struct group_cost cost, struct buffer *out)
{
    buffer_printf(out, "%10s %10s (flat, cum) %s of Total\n",
                  view_figure(view, weight_value(cost.flat)).text,
                  view_figure(view, weight_value(cost.cum)).text,
                  view_percent(view, weight_value(cost.cum)).text);
}

void write_cost_columns(const struct view *view, struct group_cost cost, struct buffer *out)
{
    buffer_printf(out, "%10s %10s ", view_figure_or_dot(view, weight_value(cost.flat)).text,
                  view_figure_or_dot(view, weight_value(cost.cum)).text);
}
