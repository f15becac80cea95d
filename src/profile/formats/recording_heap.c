#include "profile/formats/recording_heap.h"

#include <math.h>

#include "profile/units.h"

/* Each is a count of objects and then their bytes. */
enum {
    ALLOCATED = 0,
    IN_USE = 2
};

static const struct type_group heap_types = {
    .type_count = 4,
    .types = {[ALLOCATED] = {"alloc_objects", "count"},
              {"alloc_space", "bytes"},
              [IN_USE] = {"inuse_objects", "count"},
              {"inuse_space", "bytes"}},
};

static const struct type_group mapped_type = {.type_count = 1,
                                              .types = {{"mapped_space", "bytes"}}};

#define NO_PROCESS UINT32_MAX

static bool is_at_very_end(const struct heap_replay *replay)
{
    return replay->moment.kind == AT_WINDOW_END && replay->window.to_ns == INT64_MAX;
}

static bool is_up_to_moment(const struct heap_replay *replay, const struct chunk_heap_event *event,
                            int64_t from_ns)
{
    /* At the very end, each process counts as it was when it ended: that is what it leaked. */
    if ((event->kind == HEAP_LEFT_AT_EXIT || event->kind == HEAP_GROUP_LEFT_AT_EXIT ||
         event->kind == HEAP_MAPPED_AT_EXIT || event->kind == HEAP_PROCESS_ENDED) &&
        is_at_very_end(replay))
        return false;
    struct time_window span = {.from_ns = from_ns, .to_ns = replay->window.to_ns};
    if (replay->moment.kind != AT_WINDOW_END)
        span.to_ns = replay->moment.kind == AT_TIME ? replay->moment.time_ns : INT64_MAX;
    return time_window_holds(span, event->time_ns) &&
           (replay->moment.kind != AT_PEAK || replay->event_count <= replay->peak.event_count);
}

/* In use is the change from the window's start to the moment, which from time 0 is all of it. */
static bool changes_in_use(const struct heap_replay *replay, const struct chunk_heap_event *event)
{
    return is_up_to_moment(replay, event, replay->window.from_ns);
}

static uint32_t process_of(struct heap_replay *replay, const struct recording_stacks *stacks,
                           const struct chunk_heap_event *event)
{
    return !stacks || event->kind == HEAP_POOL_ALLOCATED || event->kind == HEAP_POOL_STILL_LIVE
               ? NO_PROCESS
               : resident_replay_process(&replay->resident, replay->recording_id,
                                         stacks->chunk->threads.items[event->thread - 1].pid);
}

static uint32_t tally_for(struct heap_replay *replay, struct recording_stacks *stacks,
                          const struct chunk_heap_event *event)
{
    struct profile *profile = stacks->builder.profile;
    struct label labels[2] = {
        {.key = profile_intern(profile, "bytes"), .number = (int64_t)event->amount}};
    labels[0].unit = labels[0].key;
    if (event->kind == HEAP_POOL_ALLOCATED || event->kind == HEAP_POOL_STILL_LIVE)
        labels[1] = (struct label){.key = profile_intern(profile, "allocator"),
                                   .text = profile_intern(profile, "pool")};
    struct sample_origin origin = {
        .thread = event->thread, .stack = event->stack, .labels = event->labels};
    return recording_stacks_tally(stacks, &replay->group, origin,
                                  (struct label_list){labels, labels[1].key ? 2 : 1});
}

static void remember(struct heap_replay *replay, uint64_t sequence, struct live_block block)
{
    if (!replay->spare_blocks.count) {
        vector_push(&replay->spare_blocks, (uint32_t)replay->blocks.count);
        vector_extend(&replay->blocks, 1);
    }
    uint32_t index = replay->spare_blocks.items[--replay->spare_blocks.count];
    replay->blocks.items[index] = block;
    map_insert(&replay->live, sequence)->number = index;
}

/* False for a block whose allocation was in a chunk that is missing. */
static bool forget(struct heap_replay *replay, uint64_t sequence, struct live_block *block)
{
    const struct map_entry *entry = map_find(&replay->live, sequence);
    if (!entry)
        return false;
    *block = replay->blocks.items[entry->number];
    vector_push(&replay->spare_blocks, (uint32_t)entry->number);
    map_remove(&replay->live, sequence);
    return true;
}

static void log_step(struct heap_replay *replay, const struct chunk_heap_event *event,
                     struct heap_change change)
{
    if (replay->keeps_log)
        vector_push(&replay->log, {.time_ns = event->time_ns,
                                   .objects = (double)change.objects,
                                   .bytes = (double)change.bytes,
                                   .tally = change.tally,
                                   .process = change.process,
                                   .kind = (uint8_t)event->kind});
}

/* With no `stacks`, it only looks for the peak. A change that frees is negative. */
static void apply(struct heap_replay *replay, const struct chunk_heap_event *event,
                  struct heap_change change, struct recording_stacks *stacks)
{
    if (!stacks) {
        replay->bytes_in_use += change.bytes;
        if (replay->bytes_in_use > replay->peak.bytes + 0.5L &&
            time_window_holds(replay->window, event->time_ns))
            replay->peak = (struct heap_peak){.bytes = replay->bytes_in_use,
                                              .event_count = replay->event_count,
                                              .time_ns = event->time_ns};
        return;
    }
    log_step(replay, event, change);
    if (change.process != NO_PROCESS)
        replay->resident.processes.items[change.process].heap_in_use += change.bytes;
    long double *values = stacks->tallies.items[change.tally].values;
    if (heap_kind_allocates(event->kind) && time_window_holds(replay->window, event->time_ns)) {
        values[ALLOCATED] += change.objects;
        values[ALLOCATED + 1] += change.bytes;
    }
    if (changes_in_use(replay, event)) {
        values[IN_USE] += change.objects;
        values[IN_USE + 1] += change.bytes;
    }
}

static void replay_event(struct heap_replay *replay, const struct chunk_heap_event *event,
                         uint64_t sequence, struct recording_stacks *stacks)
{
    bool allocates = heap_kind_has_block(event->kind);
    struct live_block block;
    replay->event_count++;
    replay->has_kind[event->kind] = true;
    if (allocates) {
        block = (struct live_block){.size = event->amount,
                                    .weight = heap_sample_weight(event->amount, replay->period),
                                    .tally = stacks ? tally_for(replay, stacks, event) : 0,
                                    .process = process_of(replay, stacks, event)};
        remember(replay, sequence, block);
    } else if (!forget(replay, sequence - event->amount, &block)) {
        return;
    }
    long double objects = allocates ? block.weight : -block.weight;
    apply(replay, event,
          (struct heap_change){block.tally, objects, objects * (long double)block.size,
                               block.process},
          stacks);
}

/* The groups' events of one moment are one change, so the peak is never half-way through them. */
static void replay_group(struct heap_replay *replay, const struct chunk_heap_event *event,
                         bool ends_moment, struct recording_stacks *stacks)
{
    long double sign =
        event->kind == HEAP_GROUP_ALLOCATED || event->kind == HEAP_GROUP_STILL_LIVE ? 1 : -1;
    struct heap_change change = {.tally = stacks ? tally_for(replay, stacks, event) : 0,
                                 .objects = sign * event->objects,
                                 .bytes = sign * event->bytes,
                                 .process = process_of(replay, stacks, event)};
    replay->event_count++;
    replay->has_kind[event->kind] = true;
    struct map_entry *place = map_insert(&replay->group_places, change.tally);
    if (!place->number) {
        vector_push(&replay->groups, {.tally = change.tally, .process = change.process});
        place->number = replay->groups.count;
    }
    replay->groups.items[place->number - 1].objects += change.objects;
    replay->groups.items[place->number - 1].bytes += change.bytes;
    if (stacks || ends_moment)
        apply(replay, event, change, stacks);
    else
        replay->bytes_in_use += change.bytes;
}

static void change_mapped(struct heap_replay *replay, const struct chunk_heap_event *event,
                          uint32_t tally, long double bytes, struct recording_stacks *stacks)
{
    log_step(replay, event, (struct heap_change){.tally = tally, .bytes = bytes});
    if (changes_in_use(replay, event))
        *stacks->tallies.items[tally].values += bytes;
}

static void take_reading(struct heap_replay *replay, const struct chunk_heap_event *event,
                         uint32_t process)
{
    log_step(replay, event, (struct heap_change){.bytes = event->amount, .process = process});
    if (is_up_to_moment(replay, event, 0))
        resident_replay_reading(&replay->resident, process, event);
}

static void replay_mapping(struct heap_replay *replay, const struct chunk_heap_event *event,
                           struct recording_stacks *stacks)
{
    uint32_t tally = recording_stacks_tally(
        stacks, &replay->mapped,
        (struct sample_origin){.thread = event->thread, .stack = event->stack},
        (struct label_list){0});
    bool adds = event->kind == HEAP_MAPPED || event->kind == HEAP_STILL_MAPPED;
    /* What was mapped in a chunk that is missing cannot be taken off. */
    uint64_t *held = &map_insert(&replay->held, tally)->number;
    uint64_t change = adds ? event->amount : -LESSER(event->amount, *held);
    *held += change;
    change_mapped(replay, event, tally, (int64_t)change, stacks);
}

static void replay_other(struct heap_replay *replay, const struct chunk_heap_event *event,
                         struct recording_stacks *stacks)
{
    replay->has_kind[event->kind] = true;
    if (stacks && heap_kind_is_of_mapping(event->kind))
        replay_mapping(replay, event, stacks);
    else if (stacks && heap_kind_is_of_process(event->kind))
        take_reading(replay, event, process_of(replay, stacks, event));
}

static void forget_groups(struct heap_replay *replay)
{
    replay->groups.count = 0;
    map_deinit(&replay->group_places);
    map_deinit(&replay->held);
}

static void forget_all(struct heap_replay *replay, int64_t time_ns, struct recording_stacks *stacks)
{
    const struct chunk_heap_event freeing = {.time_ns = time_ns, .amount = 0, .kind = HEAP_FREED};
    AUTO_VECTOR u64_vector live = {0};
    map_each (entry, &replay->live)
        vector_push(&live, entry->key);
    vector_each (sequence, &live)
        replay_event(replay, &freeing, *sequence, stacks);
    replay->event_count += replay->groups.count > 0;
    vector_each (group, &replay->groups)
        apply(replay, &freeing,
              (struct heap_change){group->tally, -group->objects, -group->bytes, group->process},
              stacks);
    map_each (held, &replay->held)
        change_mapped(replay, &(struct chunk_heap_event){.time_ns = time_ns, .kind = HEAP_UNMAPPED},
                      (uint32_t)held->key, -(long double)held->number, stacks);
    forget_groups(replay);
}

/* A block that is freed in the window may have been allocated at any time before it. */
bool heap_replay_needs(const struct heap_replay *replay, const struct chunk_outline *outline)
{
    /* The peak is of a running sum, which goes on through recordings that were joined. */
    return outline->heap_kinds &&
           (replay->moment.kind == AT_PEAK ||
            outline->first_ns <= GREATER(replay->window.to_ns, replay->moment.time_ns));
}

static bool has_heap_events(void *context, const struct chunk *chunk, uint64_t recording_id)
{
    (void)context, (void)recording_id;
    return chunk->outline.heap_kinds;
}

void heap_replay_chunk(struct heap_replay *replay, const struct recording_reader *reader,
                       struct recording_stacks *stacks)
{
    const struct chunk_heap_events *heap = &reader->chunk.heap;
    if (!heap->period)
        return;
    if (reader->recording_id != replay->recording_id) {
        map_deinit(&replay->live); /* sequence numbers start again */
        forget_groups(replay);
    }
    replay->recording_id = reader->recording_id;
    replay->period = heap->period;
    for (unsigned kind = 0; kind < HEAP_EVENT_KINDS; kind++)
        replay->has_kind[kind] |= reader->chunk.outline.heap_kinds >> kind & 1;
    uint64_t sequence = heap->stream.first_sequence;
    vector_each (event, &heap->events) {
        if (event->kind == HEAP_RESTATED)
            forget_all(replay, event->time_ns, stacks);
        else if (heap_kind_is_of_group(event->kind))
            replay_group(replay, event,
                         event == &vector_last(&heap->events) || event[1].time_ns != event->time_ns,
                         stacks);
        else if (event->kind < HEAP_MAPPED)
            replay_event(replay, event, sequence, stacks);
        else if (event->kind < HEAP_EVENT_KINDS)
            replay_other(replay, event, stacks);
        sequence++;
    }
}

void heap_replay_init(struct heap_replay *replay, struct text bytes, struct time_window window,
                      struct heap_moment moment)
{
    *replay = (struct heap_replay){
        .window = window, .moment = moment, .group = heap_types, .mapped = mapped_type};
    if (moment.kind != AT_PEAK)
        return;
    CLEANUP(heap_replay_deinit) struct heap_replay search = *replay;
    CLEANUP(warnings_deinit) struct warnings said_later = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, &said_later);
    reader.needs_whole = has_heap_events;
    while (recording_reader_next(&reader))
        heap_replay_chunk(&search, &reader, NULL);
    replay->peak = search.peak;
}

void heap_replay_recall(struct heap_replay *replay, struct time_window window,
                        struct heap_moment moment, struct recording_stacks *stacks)
{
    replay->window = window;
    replay->moment = moment;
    replay->keeps_log = false;
    vector_each (process, &replay->resident.processes)
        *process = (struct process_memory){0};
    vector_each (step, &replay->log) {
        struct chunk_heap_event event = {.time_ns = step->time_ns, .kind = step->kind};
        if (heap_kind_is_of_mapping(step->kind)) {
            change_mapped(replay, &event, step->tally, step->bytes, stacks);
        } else if (heap_kind_is_of_process(step->kind)) {
            event.amount = (uint64_t)LESSER(step->bytes, 0x1p63);
            take_reading(replay, &event, step->process);
        } else {
            apply(replay, &event,
                  (struct heap_change){step->tally, step->objects, step->bytes, step->process},
                  stacks);
        }
    }
}

void heap_replay_explain(const struct heap_replay *replay, struct profile *profile,
                         struct warnings *warnings)
{
    if (replay->has_kind[HEAP_ALLOCATED] && replay->has_kind[HEAP_POOL_ALLOCATED])
        warnings_add(warnings,
                     "a pool's blocks are counted as well as any memory that it took from malloc; "
                     "-tagfocus=allocator=pool and -tagignore=allocator=pool tell them apart");
    if (!replay->period || (is_at_very_end(replay) && !replay->window.from_ns))
        return;
    if (replay->has_kind[HEAP_GROUP_ALLOCATED])
        profile_add_comment(profile, TEXT("Go's heap figures change when a collection publishes "
                                          "them, up to two collections after the allocation"));
    int64_t moment = replay->moment.kind == AT_PEAK   ? replay->peak.time_ns
                     : replay->moment.kind == AT_TIME ? replay->moment.time_ns
                                                      : replay->window.to_ns;
    AUTO_FREE char *when =
        moment == INT64_MAX
            ? copy_string("the end")
            : format_string("%s%s", replay->moment.kind == AT_PEAK ? "the peak, " : "",
                            format_value(moment, "ns", "auto").text);
    AUTO_FREE char *comment =
        replay->window.from_ns
            ? format_string("In use: the change from %s to %s",
                            format_value(replay->window.from_ns, "ns", "auto").text, when)
            : format_string("In use: at %s", when);
    profile_add_comment(profile, text_of(comment));
}

void heap_replay_explain_rest(const struct heap_replay *replay, struct profile *profile)
{
    bool misses_past = replay->has_kind[HEAP_PAST_IS_UNKNOWN];
    if (misses_past)
        profile_add_comment(profile,
                            TEXT("What was allocated or mapped before dwell attached is unknown"));
    resident_replay_explain(&replay->resident, profile, misses_past);
}

void heap_replay_deinit(struct heap_replay *replay)
{
    map_deinit(&replay->mapped.tally_ids);
    map_deinit(&replay->held);
    resident_replay_deinit(&replay->resident);
    map_deinit(&replay->group.tally_ids);
    map_deinit(&replay->live);
    vector_free(&replay->blocks);
    vector_free(&replay->spare_blocks);
    vector_free(&replay->groups);
    vector_free(&replay->log);
    map_deinit(&replay->group_places);
}
