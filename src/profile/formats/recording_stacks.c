#include "profile/formats/recording_stacks.h"

#include <malloc.h>
#include <math.h>

#include "base/parallel.h"
#include "recording/truncation.h"

enum {
    MAX_RECORDING_LABELS = 12 + CHUNK_MAX_TAGS,
    MAX_LISTED_CALLEES = 4,
    TALLIES_FREED_AT_ONCE = 1 << 16,
    FRAMES_WORTH_A_THREAD = 1 << 20,
};

static string_id import_string(struct recording_stacks *stacks, string_id id)
{
    return profile_intern_text(stacks->builder.profile,
                               string_table_text(&stacks->chunk->strings, id));
}

static uint32_t import_module(struct recording_stacks *stacks, const struct chunk_module *module)
{
    struct mapping mapping = {
        .start = module->start,
        .limit = module->end,
        .file_offset = module->file_offset,
        .has_functions = true,
        .has_filenames = true,
        .has_line_numbers = true,
        .has_inline_frames = true,
    };
    mapping.file = import_string(stacks, module->path);
    mapping.build_id = import_string(stacks, module->build_id);
    uint32_t index = builder_mapping(&stacks->builder, mapping);
    if (index == stacks->program_weights.count)
        vector_push(&stacks->program_weights, 0);
    return index;
}

static void import_locations(struct recording_stacks *stacks, u32_vector *locations)
{
    const struct chunk *chunk = stacks->chunk;
    AUTO_VECTOR u32_vector functions = {0};
    vector_each (function, &chunk->functions) {
        string_id symbol = import_string(stacks, function->symbol);
        struct function imported = {.name = symbol,
                                    .system_name = symbol,
                                    .file = import_string(stacks, function->file),
                                    .start_line = function->start_line};
        vector_push(&functions, builder_function(&stacks->builder, imported));
    }
    AUTO_VECTOR line_vector lines = {0};
    vector_each (line, &chunk->lines)
        vector_push(&lines, {.function = vector_at(&functions, line->function - 1),
                             .line = line->line,
                             .column = 0});
    vector_each (location, &chunk->locations) {
        struct location imported = {
            .address = location->module ? location->address : 0,
            .mapping = location->module ? stacks->mappings.items[location->module - 1] : NO_MAPPING,
            .line_count = location->line_count,
        };
        vector_push(locations, builder_location(&stacks->builder, imported,
                                                lines.items + location->first_line));
    }
}

static uint32_t import_thread(struct recording_stacks *stacks, const struct chunk_thread *thread)
{
    struct profile *profile = stacks->builder.profile;
    struct label labels[4];
    size_t count = 0;
    const struct {
        const char *key;
        string_id name;
        uint32_t number;
    } parts[] = {{.key = "process", .name = thread->process_name, .number = 0},
                 {.key = "thread", .name = thread->name, .number = 0},
                 {.key = "pid", .name = 0, .number = thread->pid},
                 {.key = "tid", .name = 0, .number = thread->tid}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        string_id key = profile_intern(profile, parts[i].key);
        if (parts[i].name || parts[i].number)
            labels[count++] = (struct label){.key = key,
                                             .text = import_string(stacks, parts[i].name),
                                             .unit = 0,
                                             .number = parts[i].number};
    }
    return profile_add_label_set(profile, labels, count);
}

static uint32_t add_node(struct recording_stacks *stacks, struct stack_node node)
{
    vector_push(&stacks->nodes, node);
    vector_push(&stacks->node_links, {0});
    return (uint32_t)stacks->nodes.count;
}

/*
 * A large tree is not in the processor's cache, and nor would a hash table of it be. Most nodes
 * have few callees, which were added at about the same time, so those are a list.
 */
static uint32_t find_or_add_node(struct recording_stacks *stacks, struct stack_node node)
{
    uint32_t first = node.caller ? stacks->node_links.items[node.caller - 1].first_callee : 0;
    size_t listed = 0;
    for (uint32_t id = first; id; id = stacks->node_links.items[id - 1].next_sibling, listed++)
        if (stacks->nodes.items[id - 1].location == node.location)
            return id;
    if (!node.caller || listed == MAX_LISTED_CALLEES) {
        struct map_entry *entry =
            map_insert(&stacks->unlisted_nodes, map_key_pair(node.caller, node.location));
        return (uint32_t)(entry->number = entry->number ?: add_node(stacks, node));
    }
    uint32_t id = add_node(stacks, node);
    stacks->node_links.items[id - 1].next_sibling = first;
    return stacks->node_links.items[node.caller - 1].first_callee = id;
}

/* A cause that a later release has added is not known here. */
static enum truncation truncation_at(const struct chunk_location *root)
{
    return !root->module && root->address < TRUNCATIONS ? (enum truncation)root->address
                                                        : STACK_IS_WHOLE;
}

static bool is_in_kernel(const struct chunk *chunk, const struct chunk_stack *stack)
{
    uint32_t module = chunk->locations.items[stack->location - 1].module;
    return module &&
           text_is(string_table_text(&chunk->strings, chunk->modules.items[module - 1].path),
                   KERNEL_MODULE_PATH);
}

/*
 * The stack that stands for this one, or 0 for itself. The causes of a slow request are in the
 * program, whoever recorded it. [kernel] goes too.
 */
static uint32_t user_part(const struct recording_stacks *stacks, const struct chunk_stack *stack)
{
    if (!stacks->is_for_moments || !stack->caller || !is_in_kernel(stacks->chunk, stack))
        return 0;
    const struct chunk_stack *caller = &stacks->chunk->stacks.items[stack->caller - 1];
    bool is_marker = !is_in_kernel(stacks->chunk, caller);
    return is_marker && caller->caller ? caller->caller : stack->caller;
}

static void import_stacks(struct recording_stacks *stacks, const u32_vector *locations)
{
    const struct chunk *chunk = stacks->chunk;
    vector_each (stack, &chunk->stacks) {
        uint32_t user = user_part(stacks, stack);
        struct stack_node node = {.caller =
                                      stack->caller ? stacks->stacks.items[stack->caller - 1] : 0,
                                  .location = vector_at(locations, stack->location - 1)};
        vector_push(&stacks->stacks,
                    user ? stacks->stacks.items[user - 1] : find_or_add_node(stacks, node));
        vector_push(&stacks->truncations,
                    stack->caller ? stacks->truncations.items[stack->caller - 1]
                                  : truncation_at(&chunk->locations.items[stack->location - 1]));
    }
}

void recording_stacks_enter_chunk(struct recording_stacks *stacks, const struct chunk *chunk)
{
    stacks->chunk = chunk;
    stacks->mappings.count = stacks->stacks.count = stacks->truncations.count =
        stacks->threads.count = 0;
    map_deinit(&stacks->label_sets);
    /* Its stacks are the callers of calls, and no part of a profile. */
    if (chunk->traces.count && !chunk->sampled.count && !chunk->heap.events.count)
        return;
    vector_each (module, &chunk->modules)
        vector_push(&stacks->mappings, import_module(stacks, module));
    vector_each (program, &chunk->outline.programs)
        stacks->program_weights.items[stacks->mappings.items[program->executable - 1]] +=
            program->blocks;
    AUTO_VECTOR u32_vector locations = {0};
    import_locations(stacks, &locations);
    import_stacks(stacks, &locations);
    vector_each (thread, &chunk->threads)
        vector_push(&stacks->threads, import_thread(stacks, thread));
}

static uint32_t with_labels(struct profile *profile, uint32_t set, struct label_list more)
{
    struct label labels[MAX_RECORDING_LABELS];
    struct label_list known = profile_labels(profile, set);
    memcpy(mempcpy(labels, known.items, known.count * sizeof *labels), more.items,
           more.count * sizeof *labels);
    return profile_add_label_set(profile, labels, known.count + more.count);
}

static uint32_t with_spans(struct recording_stacks *stacks, uint32_t set,
                           const struct chunk_labels *spans)
{
    struct profile *profile = stacks->builder.profile;
    struct label labels[3];
    size_t count = 0;
    if (spans->span)
        labels[count++] =
            (struct label){profile_intern(profile, "span"), import_string(stacks, spans->span)};
    if (spans->span_path)
        labels[count++] = (struct label){profile_intern(profile, "span_path"),
                                         import_string(stacks, spans->span_path)};
    /* Without a unit, pprof takes a tag of this name for a size. */
    if (spans->request)
        labels[count++] =
            (struct label){.key = profile_intern(profile, "request"),
                           .unit = profile_intern(profile, "id"),
                           .number = stacks->is_for_moments ? 1 : (int64_t)spans->request};
    return with_labels(profile, set, (struct label_list){labels, count});
}

static uint32_t with_truncation(struct profile *profile, uint32_t set, enum truncation truncation)
{
    struct label label = {.key = profile_intern(profile, "truncated")};
    label.text = profile_intern(profile, truncation_texts[truncation].tag);
    return with_labels(profile, set, (struct label_list){&label, 1});
}

static uint32_t with_tags(struct recording_stacks *stacks, uint32_t set, uint32_t last)
{
    struct label labels[CHUNK_MAX_TAGS];
    size_t count = 0;
    for (uint32_t id = last; id; id = stacks->chunk->tags.items[id - 1].previous) {
        const struct chunk_tag *tag = &stacks->chunk->tags.items[id - 1];
        struct label *label = &labels[count++];
        *label = (struct label){.key = import_string(stacks, tag->key)};
        label->text = import_string(stacks, tag->text);
        label->unit = label->text ? 0 : import_string(stacks, tag->unit);
        label->number = label->text ? 0 : tag->number;
    }
    return with_labels(stacks->builder.profile, set, (struct label_list){labels, count});
}

static uint32_t label_set_of(struct recording_stacks *stacks, struct sample_origin origin)
{
    uint32_t set = stacks->threads.items[origin.thread - 1];
    enum truncation truncation = stacks->truncations.items[origin.stack - 1];
    if (!origin.labels && !origin.tags && !truncation)
        return set;
    struct map_entry *known =
        map_insert(&stacks->label_sets, hash_pair(map_key_pair(set, origin.labels),
                                                  map_key_pair(origin.tags, truncation)));
    if (known->number)
        return (uint32_t)known->number;
    if (origin.labels)
        set = with_spans(stacks, set, &stacks->chunk->labels.items[origin.labels - 1]);
    if (truncation)
        set = with_truncation(stacks->builder.profile, set, truncation);
    if (origin.tags)
        set = with_tags(stacks, set, origin.tags);
    known->number = set;
    return set;
}

static uint32_t with_more(struct recording_stacks *stacks, uint32_t set, struct label_list more)
{
    uint64_t key = ~(uint64_t)set;
    vector_each (label, &more)
        key = hash_pair(hash_pair(key, map_key_pair(label->key, label->text ^ label->unit)),
                        (uint64_t)label->number);
    struct map_entry *known = map_insert(&stacks->label_sets, key);
    return (uint32_t)(known->number =
                          known->number ?: with_labels(stacks->builder.profile, set, more));
}

static uint32_t add_tally(struct recording_stacks *stacks, struct type_group *group, uint32_t node,
                          uint32_t label_set)
{
    vector_push(&stacks->tallies, {.node = node, .label_set = label_set, .group = group});
    group->tally_count++;
    return (uint32_t)stacks->tallies.count;
}

uint32_t recording_stacks_tally(struct recording_stacks *stacks, struct type_group *group,
                                struct sample_origin origin, struct label_list more)
{
    uint32_t program = stacks->chunk->threads.items[origin.thread - 1].executable;
    if (program && !group->is_no_work)
        stacks->program_weights.items[stacks->mappings.items[program - 1]]++;
    uint32_t node = stacks->stacks.items[origin.stack - 1];
    uint32_t set = label_set_of(stacks, origin);
    if (more.count)
        set = with_more(stacks, set, more);
    uint32_t *first = &stacks->node_links.items[node - 1].first_tally;
    *first = *first ?: add_tally(stacks, group, node, set);
    const struct tally *tally = &stacks->tallies.items[*first - 1];
    if (tally->group == group && tally->label_set == set)
        return *first - 1;
    struct map_entry *entry = map_insert(&group->tally_ids, map_key_pair(node, set));
    entry->number = entry->number ?: add_tally(stacks, group, node, set);
    return (uint32_t)entry->number - 1;
}

void recording_stacks_forget_indexes(struct recording_stacks *stacks)
{
    map_deinit(&stacks->unlisted_nodes);
    vector_free(&stacks->node_links);
}

/* Reports are headed by the program that did the most, not by the shell that started it. */
static void put_busiest_program_first(struct recording_stacks *stacks)
{
    uint32_t busiest = 0;
    for (uint32_t i = 1; i < stacks->program_weights.count; i++)
        if (stacks->program_weights.items[i] > stacks->program_weights.items[busiest])
            busiest = i;
    profile_make_main_mapping(stacks->builder.profile, busiest);
}

/* Nearly all are whole already, and llroundl is slow. */
static int64_t round_to_integer(long double value)
{
    int64_t whole = fabsl(value) < 0x1p53L ? (int64_t)(double)value : 0;
    return (long double)whole == value ? whole : llroundl(value);
}

/* Each sample gets its depth, and until its frames are made has its node for `first_frame`. */
static struct error *add_samples(struct recording_stacks *stacks, bool keeps_tallies)
{
    struct profile *profile = stacks->builder.profile;
    AUTO_FREE uint32_t *depths = must_calloc(stacks->nodes.count + 1, sizeof *depths);
    for (size_t i = 0; i < stacks->nodes.count; i++)
        depths[i + 1] = depths[stacks->nodes.items[i].caller] + 1;
    /* What rounding takes from one estimate goes to the next, so that totals have no bias. */
    AUTO_FREE long double *remainders =
        must_calloc(profile->sample_types.count, sizeof *remainders);
    for (size_t index = 0; index < stacks->tallies.count; index++) {
        struct tally *tally = &stacks->tallies.items[index];
        if (!keeps_tallies && index && index % TALLIES_FREED_AT_ONCE == 0)
            memory_discard(stacks->tallies.items, index * sizeof *tally);
        const struct type_group *group = tally->group;
        long double *carried = remainders + group->first_type;
        int64_t values[MAX_GROUP_TYPES] = {0};
        for (size_t i = 0; i < group->type_count; i++) {
            if (fabsl(tally->values[i]) >= 0x1p63L - 1)
                return error_new("overflow: a total does not fit in 64 bits");
            if (fabsl(tally->values[i]) >= 0.5L) {
                values[i] = round_to_integer(tally->values[i] + carried[i]);
                carried[i] += tally->values[i] - (long double)values[i];
            }
        }
        if (!stacks->is_for_moments &&
            memcmp(values, (int64_t[MAX_GROUP_TYPES]){0}, sizeof values) == 0)
            continue;
        memcpy(profile_add_sample(profile, NULL, 0, tally->label_set) + group->first_type, values,
               group->type_count * sizeof *values);
        vector_last(&profile->samples).first_frame = tally->node;
        vector_last(&profile->samples).depth = depths[tally->node];
    }
    return NULL;
}

struct expansion {
    const struct recording_stacks *stacks;
    size_t part_count;
};

/* Each sample's first frame holds its node. */
static void expand_part(void *context, size_t part)
{
    const struct expansion *expansion = context;
    const struct profile *profile = expansion->stacks->builder.profile;
    const struct stack_node *nodes = expansion->stacks->nodes.items;
    size_t end = profile->samples.count * (part + 1) / expansion->part_count;
    for (size_t i = profile->samples.count * part / expansion->part_count; i < end; i++) {
        uint32_t *frame = sample_frames(profile, &profile->samples.items[i]);
        for (uint32_t id = *frame; id; id = nodes[id - 1].caller)
            *frame++ = nodes[id - 1].location;
    }
}

struct error *recording_stacks_finish(struct recording_stacks *stacks, bool keeps_tallies)
{
    struct profile *profile = stacks->builder.profile;
    struct error *error = add_samples(stacks, keeps_tallies);
    if (!keeps_tallies)
        vector_free(&stacks->tallies);
    uint64_t frame_count = 0;
    vector_each (sample, &profile->samples)
        frame_count += sample->depth;
    if (!error && frame_count > PROFILE_MAX_FRAMES)
        error = error_new("its stacks have more frames than the limit of %d; read a part of it "
                          "with -from and -to",
                          PROFILE_MAX_FRAMES);
    if (error) {
        profile->samples.count = profile->values.count = 0;
        return error;
    }
    /* The chunks' memory is in pieces too small for the frames to use again. */
    if (frame_count > FRAMES_WORTH_A_THREAD)
        malloc_trim(0);
    vector_reserve(&profile->frames, frame_count);
    vector_each (sample, &profile->samples) {
        profile->frames.items[profile->frames.count] = sample->first_frame;
        sample->first_frame = (uint32_t)profile->frames.count;
        profile->frames.count += sample->depth;
    }
    struct expansion expansion = {stacks, LESSER(1 + frame_count / FRAMES_WORTH_A_THREAD,
                                                 LESSER(processor_count(), MAX_PARALLEL))};
    run_in_parallel(expansion.part_count, expand_part, &expansion);
    put_busiest_program_first(stacks);
    return NULL;
}

void recording_stacks_deinit(struct recording_stacks *stacks)
{
    builder_deinit(&stacks->builder);
    vector_free(&stacks->nodes);
    recording_stacks_forget_indexes(stacks);
    vector_free(&stacks->tallies);
    vector_free(&stacks->program_weights);
    vector_free(&stacks->mappings);
    vector_free(&stacks->stacks);
    vector_free(&stacks->truncations);
    vector_free(&stacks->threads);
    map_deinit(&stacks->label_sets);
}
