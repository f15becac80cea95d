#include "report/graph_tally.h"

#include "base/parallel.h"

enum {
    FRAMES_WORTH_A_THREAD = 250000,
    MAX_PARTS = 8,
    RECENT_PAIR_BITS = 15
};

/* For edges, a step is a joined node's index plus one, or 0, shifted up to make room for CALLED. */
enum {
    CALLED = 1 << 0,
    RESIDUAL = 1 << 1
};

/* Kept small: every frame of every sample updates one. */
struct graph_tally {
    struct weight weight;
    uint32_t last_sample;
    uint32_t marks;
};

/* Every pair of neighbours gets a tally, also those that will be no edge: that saves branches. */
struct pairs {
    struct map ids;
    VECTOR(struct graph_tally) tallies;
    struct recent_pair {
        uint64_t key; /* plus one, so that a zeroed entry matches nothing */
        size_t id;
    } recent[1 << RECENT_PAIR_BITS];
};

/* For the edges into only some nodes. */
struct location_summary {
    uint32_t last_joined; /* the innermost, plus one; or 0 */
    bool has_wanted;
};

/* Each part takes a run of the samples, and has results of its own. */
struct tally_job {
    const struct view *view;
    const struct places *places;
    const uint32_t *steps;
    const struct location_summary *locations;
    const bool *is_wanted;
    size_t part_count;
    struct graph_tally *cums[MAX_PARTS];
    struct weight *flats[MAX_PARTS];
    struct pairs *pairs[MAX_PARTS];
};

static struct tally_job job_for(const struct view *view, const struct places *places,
                                const uint32_t *steps)
{
    size_t worthwhile = 1 + view->profile->frames.count / FRAMES_WORTH_A_THREAD;
    size_t possible = LESSER(processor_count(), MAX_PARTS);
    return (struct tally_job){
        .view = view, .places = places, .steps = steps, .part_count = LESSER(worthwhile, possible)};
}

struct tally_pass {
    uint32_t next;
    uint32_t end;
    struct weight weight;
    u32_vector stack;
};

static struct tally_pass walk_of(const struct tally_job *job, size_t part)
{
    size_t count = job->view->profile->samples.count;
    return (struct tally_pass){.next = (uint32_t)(count * part / job->part_count),
                               .end = (uint32_t)(count * (part + 1) / job->part_count)};
}

/* Moves to the next sample that has a cost and a stack. `next` then differs for each. */
static bool walk_on(const struct tally_job *job, struct tally_pass *walk)
{
    const struct view *view = job->view;
    while (walk->next < walk->end) {
        const struct sample *sample = &view->profile->samples.items[walk->next++];
        walk->weight = view_weight(view, sample);
        if ((walk->weight.sum || walk->weight.divisor) && sample->depth) {
            places_gather(job->places, job->steps, sample, &walk->stack);
            return true;
        }
    }
    vector_free(&walk->stack);
    return false;
}

/* Recursion counts once in each sample. Its occurrence is unpredictable, so there is no branch. */
static inline void count_once(struct graph_tally *tally, struct weight weight, uint32_t sample,
                              uint32_t marks)
{
    int64_t is_first = -(int64_t)(tally->last_sample != sample);
    tally->last_sample = sample;
    tally->marks |= marks & (uint32_t)is_first;
    weight_add(&tally->weight,
               (struct weight){.sum = weight.sum & is_first, .divisor = weight.divisor & is_first});
}

static void tally_nodes(void *context, size_t part)
{
    struct tally_job *job = context;
    struct graph_tally *cums = job->cums[part] = must_calloc(job->places->all.count, sizeof *cums);
    struct weight *flats = job->flats[part] = must_calloc(job->places->all.count, sizeof *flats);
    for (struct tally_pass walk = walk_of(job, part); walk_on(job, &walk);) {
        const struct tally_pass here = walk;
        for (size_t i = 0; i < here.stack.count; i++)
            count_once(&cums[here.stack.items[i]], here.weight, here.next, 0);
        weight_add(&flats[vector_last(&here.stack)], here.weight);
    }
}

void graph_tally_nodes(const struct view *view, const struct places *places,
                       graph_node_vector *nodes)
{
    struct tally_job job = job_for(view, places, places->steps.items);
    run_in_parallel(job.part_count, tally_nodes, &job);
    for (size_t part = 0; part < job.part_count; part++) {
        for (size_t node = 0; node < nodes->count; node++) {
            weight_add(&nodes->items[node].cum, job.cums[part][node].weight);
            weight_add(&nodes->items[node].flat, job.flats[part][node]);
        }
        free(job.cums[part]);
        free(job.flats[part]);
    }
}

static inline struct graph_tally *find_pair(struct pairs *pairs, uint64_t key)
{
    struct recent_pair *recent =
        &pairs->recent[key * 0x9e3779b97f4a7c15U >> (64 - RECENT_PAIR_BITS)];
    if (__builtin_expect(recent->key != key + 1, false)) {
        struct map_entry *entry = map_insert(&pairs->ids, key);
        if (!entry->number) {
            vector_push(&pairs->tallies, {0});
            entry->number = pairs->tallies.count;
        }
        *recent = (struct recent_pair){.key = key + 1, .id = entry->number - 1};
    }
    return &pairs->tallies.items[recent->id];
}

static void tally_pairs(void *context, size_t part)
{
    struct tally_job *job = context;
    struct pairs *pairs = job->pairs[part] = must_calloc(1, sizeof *pairs);
    vector_reserve(&pairs->tallies, 1);
    for (struct tally_pass walk = walk_of(job, part); walk_on(job, &walk);) {
        const struct tally_pass here = walk;
        uint32_t caller = 0;
        uint32_t skipped = 0;
        for (size_t i = 0; i < here.stack.count; i++) {
            uint32_t step = here.stack.items[i];
            uint32_t callee = step >> 1;
            count_once(find_pair(pairs, map_key_pair(caller, callee)), here.weight, here.next,
                       (step & CALLED) | skipped);
            uint32_t is_hidden = -(uint32_t)!callee;
            caller = callee | (caller & is_hidden);
            skipped = RESIDUAL & is_hidden;
        }
    }
}

/* Most frames only pass on who the caller is. The others are picked out with no branch. */
static void tally_wanted_pairs(void *context, size_t part)
{
    struct tally_job *job = context;
    const struct profile *profile = job->view->profile;
    struct pairs *pairs = job->pairs[part] = must_calloc(1, sizeof *pairs);
    AUTO_VECTOR u64_vector picked = {0}; /* each a caller and a location */
    vector_reserve(&pairs->tallies, 1);
    for (struct tally_pass walk = walk_of(job, part); walk.next < walk.end;) {
        const struct sample *sample = &profile->samples.items[walk.next++];
        struct weight weight = view_weight(job->view, sample);
        if (!weight.sum && !weight.divisor)
            continue;
        vector_reserve(&picked, (size_t)sample->depth + 1);
        uint64_t *end = picked.items;
        uint32_t caller = 0;
        const uint32_t *leaf = sample_frames(profile, sample);
        const struct location_summary *summaries = job->locations;
        for (const uint32_t *frame = leaf + sample->depth; frame-- > leaf;) {
            struct location_summary summary = summaries[*frame];
            *end = map_key_pair(caller, *frame);
            end += summary.has_wanted;
            caller = summary.last_joined | (caller & -(uint32_t)!summary.last_joined);
        }
        for (const uint64_t *pair = picked.items; pair < end; pair++) {
            const uint32_t *bounds = job->places->starts.items + (uint32_t)*pair;
            caller = (uint32_t)(*pair >> 32);
            for (const uint32_t *step = job->steps + bounds[0]; step < job->steps + bounds[1];
                 step++) {
                if (*step && job->is_wanted[(*step >> 1) - 1])
                    count_once(find_pair(pairs, map_key_pair(caller, *step >> 1)), weight,
                               walk.next, *step & CALLED);
                caller = *step >> 1 ?: caller;
            }
        }
    }
}

static void add_edges(graph_edge_vector *edges, struct map *edge_ids, const struct pairs *pairs)
{
    map_each (pair, &pairs->ids) {
        uint32_t caller = (uint32_t)(pair->key >> 32);
        uint32_t callee = (uint32_t)pair->key;
        if (!caller || !callee || caller == callee)
            continue;
        struct map_entry *id = map_insert(edge_ids, pair->key);
        if (!id->number) {
            vector_push(edges, {.from = caller - 1, .to = callee - 1, .is_inline = true});
            id->number = edges->count;
        }
        struct graph_edge *edge = &vector_at(edges, id->number - 1);
        struct graph_tally tally = vector_at(&pairs->tallies, pair->number - 1);
        weight_add(&edge->weight, tally.weight);
        edge->is_inline &= !(tally.marks & CALLED);
        edge->is_residual |= (tally.marks & RESIDUAL) != 0;
    }
}

static struct location_summary *summarize_locations(const struct places *places,
                                                    const uint32_t *steps, const bool *is_wanted)
{
    struct location_summary *summaries = must_calloc(places->starts.count, sizeof *summaries);
    for (size_t location = 0; location + 1 < places->starts.count; location++) {
        const uint32_t *bounds = places->starts.items + location;
        for (const uint32_t *step = steps + bounds[0]; step < steps + bounds[1]; step++) {
            if (!*step)
                continue;
            summaries[location].last_joined = *step >> 1;
            summaries[location].has_wanted |= is_wanted[(*step >> 1) - 1];
        }
    }
    return summaries;
}

void graph_tally_edges(const struct view *view, const struct places *places, const bool *is_joined,
                       const bool *is_wanted, graph_edge_vector *edges)
{
    AUTO_FREE uint32_t *steps = must_calloc(places->steps.count, sizeof *steps);
    for (size_t location = 0; location + 1 < places->starts.count; location++) {
        const uint32_t *bounds = places->starts.items + location;
        for (uint32_t step = bounds[0]; step < bounds[1]; step++)
            if (is_joined[places->steps.items[step]])
                steps[step] =
                    (places->steps.items[step] + 1) << 1 | (step == bounds[0] ? CALLED : 0);
    }
    struct tally_job job = job_for(view, places, steps);
    AUTO_FREE struct location_summary *summaries =
        is_wanted ? summarize_locations(places, steps, is_wanted) : NULL;
    job.locations = summaries;
    job.is_wanted = is_wanted;
    run_in_parallel(job.part_count, is_wanted ? tally_wanted_pairs : tally_pairs, &job);
    CLEANUP(map_deinit) struct map edge_ids = {0};
    for (size_t part = 0; part < job.part_count; part++) {
        AUTO_FREE struct pairs *pairs = job.pairs[part];
        add_edges(edges, &edge_ids, pairs);
        map_deinit(&pairs->ids);
        vector_free(&pairs->tallies);
    }
}
