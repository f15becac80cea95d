#include "web/flame_stacks.h"

void flame_stacks_init(struct flame_stacks *stacks, const struct view *view)
{
    *stacks = (struct flame_stacks){.view = view};
    places_init(&stacks->places, view, false);
    stacks->group_numbers = must_calloc(stacks->places.all.count + 1, sizeof(uint32_t));
    const struct sample *samples = view->profile->samples.items;
    CLEANUP(id_index_deinit) struct id_index index = {0};
    AUTO_VECTOR u32_vector own = {0};
    AUTO_VECTOR u32_vector other = {0};
    vector_each (sample, &view->profile->samples) {
        struct weight weight = view_weight(view, sample);
        if (!weight.sum && !weight.divisor)
            continue;
        places_of_sample(&stacks->places, sample, &own);
        size_t size = own.count * sizeof *own.items;
        uint64_t hash = size ? hash_bytes(own.items, size) : 0;
        struct flame_stack *same = NULL;
        id_index_each (candidate, &index, hash) {
            struct flame_stack *known = &stacks->all.items[candidate.id];
            places_of_sample(&stacks->places, &samples[known->sample], &other);
            if (other.count == own.count && (!size || memcmp(own.items, other.items, size) == 0))
                same = known;
        }
        if (same) {
            weight_add(&same->weight, weight);
            continue;
        }
        id_index_add(&index, hash, stacks->all.count);
        vector_push(&stacks->all, (struct flame_stack){weight, (uint32_t)(sample - samples)});
    }
    vector_each (stack, &stacks->all)
        stacks->is_difference |= stack->weight.sum < 0;
}

static void add_stack(const struct flame_stacks *stacks, struct flame_group *group,
                      const struct flame_stack *stack)
{
    group->count++;
    weight_add(&group->cum, stack->weight);
    if (stack->weight.sum > 0 || !stacks->view->settings.drop_negative)
        group->size += (uint64_t)llabs(stack->weight.sum);
}

struct flame_group flame_stacks_root(struct flame_stacks *stacks, enum flame_direction direction)
{
    struct flame_group root = {.place = NO_PLACE};
    stacks->direction = direction;
    vector_each (stack, &stacks->all) {
        stack->frame = stack->inlined = 0;
        add_stack(stacks, &root, stack);
    }
    return root;
}

uint32_t flame_stack_advance(const struct flame_stacks *stacks, struct flame_stack *stack)
{
    const struct profile *profile = stacks->view->profile;
    const struct sample *sample = &profile->samples.items[stack->sample];
    if (stack->frame == sample->depth)
        return stack->place = NO_PLACE;
    bool is_from_root = stacks->direction == FROM_ROOTS;
    uint32_t frame = is_from_root ? sample->depth - 1 - stack->frame : stack->frame;
    const uint32_t *run = stacks->places.starts.items + sample_frames(profile, sample)[frame];
    stack->place = stacks->places.steps
                       .items[is_from_root ? run[0] + stack->inlined : run[1] - 1 - stack->inlined];
    if (++stack->inlined == run[1] - run[0]) {
        stack->frame++;
        stack->inlined = 0;
    }
    return stack->place;
}

static int compare_titles(const void *left, const void *right, void *context)
{
    return places_compare(context, ((const struct flame_group *)left)->place,
                          ((const struct flame_group *)right)->place);
}

/* Stacks that end in the box are numbered as if they had one more place, and come first. */
static uint32_t *number_of(const struct flame_stacks *stacks, uint32_t place)
{
    return &stacks->group_numbers[LESSER(place, stacks->places.all.count)];
}

void flame_stacks_split(struct flame_stacks *stacks, struct flame_group box,
                        flame_group_vector *children)
{
    AUTO_VECTOR flame_group_vector groups = {0};
    vector_push(&groups, (struct flame_group){.place = NO_PLACE});
    struct flame_stack *all = stacks->all.items;
    for (uint32_t i = box.first; i < box.first + box.count; i++) {
        uint32_t place = flame_stack_advance(stacks, &all[i]), *number = number_of(stacks, place);
        if (!*number && place != NO_PLACE) {
            *number = (uint32_t)groups.count;
            vector_push(&groups, (struct flame_group){.place = place});
        }
        add_stack(stacks, &groups.items[*number], &all[i]);
    }
    AUTO_FREE uint32_t *next_free = must_calloc(groups.count, sizeof *next_free);
    vector_each (group, &groups) {
        group->first = group == groups.items ? box.first : group[-1].first + group[-1].count;
        next_free[group - groups.items] = group->first;
    }
    /* Each swap puts one stack in its group's run for good. */
    vector_each (group, &groups)
        for (uint32_t *next = &next_free[group - groups.items];
             *next < group->first + group->count;) {
            struct flame_stack *here = &all[*next], moved = *here;
            struct flame_stack *home = &all[next_free[*number_of(stacks, moved.place)]++];
            *here = *home;
            *home = moved;
        }
    vector_each (group, &groups)
        *number_of(stacks, group->place) = 0;
    qsort_r(groups.items + 1, groups.count - 1, sizeof *groups.items, compare_titles,
            &stacks->places);
    vector_append(children, groups.items + 1, groups.count - 1);
}

void flame_stacks_deinit(struct flame_stacks *stacks)
{
    places_deinit(&stacks->places);
    vector_free(&stacks->all);
    free(stacks->group_numbers);
}
