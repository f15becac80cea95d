#include "capture/session/heap_events.h"

#include "unwind/go_frames.h"

/* For how long a list of modules is trusted. A library may be unloaded, and another take its place.
 */
#define LISTING_INTERVAL_NS (250 * MILLISECOND)

struct heap_origin {
    uint64_t size;
    pid_t tid;
    uint32_t stack; /* among the collector's live stacks */
    bool is_from_pool;
};

static uint64_t next_sequence(const struct collector *collector)
{
    return collector->heap_sequence + collector->batch->chunk.heap.events.count;
}

static void add_growth(struct process *process, const struct heap_allocation *allocation,
                       uint64_t period)
{
    uint64_t size = LESSER(allocation->size, UINT64_C(1) << 48);
    uint64_t bytes = (uint64_t)((double)size * heap_sample_weight(size, period));
    map_insert(&process->heap_weights, allocation->id)->number = bytes;
    process->heap_growth += bytes;
    process->heap_in_use += bytes;
}

static enum truncation unwind_in(struct collector *collector, const struct address_space *space,
                                 const struct heap_allocation *allocation)
{
    struct runtime_sample sample = {.pid = allocation->process->pid,
                                    .tid = allocation->tid,
                                    .time_ns = allocation->time_ns,
                                    .batch_number = collector->batch_number,
                                    .space = space,
                                    .snapshot = allocation->snapshot,
                                    .python = allocation->python};
    struct unwind_trail trail = {0};
    collector->frames.count = 0;
    enum truncation truncation =
        runtimes_unwind(collector->runtimes, &sample, &collector->frames, &trail);
    runtimes_add_python(collector->runtimes, &sample, &collector->frames, &trail, truncation);
    vector_free(&trail.extents);
    return !truncation && collector->frames.count <= 1 ? TRUNCATED_NO_CALL : truncation;
}

static bool may_lack_module(enum truncation truncation)
{
    return truncation == TRUNCATED_NO_FILE || truncation == TRUNCATED_NO_CALL;
}

static void list_modules(struct collector *collector, struct process *process)
{
    struct address_space listed = {0};
    collector_read_mappings(collector, process->pid, &listed);
    process->listed_ns = monotonic_ns();
    /* It may have ended, or have gone on to another program. */
    const struct injected_process *own = collector_find_injection(collector, process->pid, NULL);
    if (!collector_find_injection(collector, process->pid, &listed)) {
        address_space_deinit(&listed);
        if (process->listed_view.executable || !own)
            return;
        address_space_copy(&listed, &own->space);
    }
    address_space_deinit(&process->listed_view);
    process->listed_view = listed;
}

/*
 * The injected library cannot watch the loader. Perf events tell of mappings, but in other rings,
 * and so perhaps too late. /proc is the last resort.
 */
static enum truncation unwind_injected(struct collector *collector,
                                       const struct heap_allocation *allocation)
{
    struct process *process = allocation->process;
    bool is_heard_of = collector->hears_of_execs && process->exec_ns <= allocation->time_ns;
    enum truncation truncation =
        is_heard_of ? unwind_in(collector, &process->kernel_view, allocation) : TRUNCATED_NO_FILE;
    if (!may_lack_module(truncation))
        return truncation;
    if (allocation->time_ns > process->listed_ns + LISTING_INTERVAL_NS)
        list_modules(collector, process);
    truncation = unwind_in(collector, &process->listed_view, allocation);
    if (!may_lack_module(truncation) ||
        allocation->time_ns < process->listed_ns + LISTING_INTERVAL_NS / 50)
        return truncation;
    list_modules(collector, process);
    return unwind_in(collector, &process->listed_view, allocation);
}

enum truncation heap_unwind(struct collector *collector, const struct heap_allocation *allocation)
{
    const struct process *process = allocation->process;
    collector->frames.count = 0;
    enum truncation truncation = !allocation->snapshot ? TRUNCATED_MODULES_UNKNOWN
                                 : process->heap_image & IMAGE_IS_INJECTED
                                     ? unwind_injected(collector, allocation)
                                     : unwind_in(collector, &process->loader_view, allocation);
    go_frames_elide(&collector->frames, truncation);
    return truncation;
}

void heap_add_allocation(struct collector *collector, const struct heap_allocation *allocation)
{
    struct process *process = allocation->process;
    enum truncation truncation = heap_unwind(collector, allocation);
    uint32_t stack = batch_add_stack(collector->batch, &collector->frames, 1, truncation);
    if (collector->live_stacks) {
        struct map_entry *entry = map_insert(&process->heap_origins, allocation->id);
        entry->pointer = must_realloc(entry->pointer, 1, sizeof(struct heap_origin));
        *(struct heap_origin *)entry->pointer = (struct heap_origin){
            .size = allocation->size,
            .tid = allocation->tid,
            .stack = batch_add_stack(collector->live_stacks, &collector->frames, 1, truncation),
            .is_from_pool = allocation->is_from_pool};
    }
    map_insert(&process->heap_blocks, allocation->id)->number = next_sequence(collector);
    if (!allocation->is_from_pool)
        add_growth(process, allocation, collector->heap_period);
    vector_push(&collector->batch->chunk.heap.events,
                {
                    .time_ns = allocation->time_ns - collector->start_ns,
                    .amount = allocation->size,
                    .kind = allocation->is_from_pool ? HEAP_POOL_ALLOCATED : HEAP_ALLOCATED,
                    .thread = batch_add_thread(collector->batch, process, allocation->tid),
                    .stack = stack,
                });
    if (allocation->event_position)
        collector_await_label(
            collector, process->pid, allocation->tid,
            (struct unlabelled_sample){.place.index =
                                           (uint32_t)collector->batch->chunk.heap.events.count - 1,
                                       .is_heap = true,
                                       .time_ns = allocation->time_ns,
                                       .position = allocation->event_position});
    collector->totals.heap_samples++;
    collector_make_room(collector);
}

static void end_block(struct collector *collector, uint64_t allocation, int64_t time_ns,
                      enum heap_event_kind kind)
{
    vector_push(&collector->batch->chunk.heap.events,
                {.time_ns = time_ns - collector->start_ns,
                 .amount = next_sequence(collector) - allocation,
                 .kind = kind});
    collector_make_room(collector);
}

void heap_add_free(struct collector *collector, struct process *process, int64_t time_ns,
                   uint64_t id)
{
    const struct map_entry *block = map_find(&process->heap_blocks, id);
    if (!block)
        return;
    end_block(collector, block->number, time_ns, HEAP_FREED);
    map_remove(&process->heap_blocks, id);
    const struct map_entry *weight = map_find(&process->heap_weights, id);
    process->heap_growth -= weight ? weight->number : 0;
    process->heap_in_use -= weight ? weight->number : 0;
    map_remove(&process->heap_weights, id);
    free(map_pointer(&process->heap_origins, id));
    map_remove(&process->heap_origins, id);
}

void heap_release_all(struct collector *collector, struct process *process, int64_t time_ns,
                      enum heap_event_kind kind)
{
    map_each (block, &process->heap_blocks)
        end_block(collector, block->number, time_ns, kind);
    process_forget_heap(process);
}

static void add_mark(struct collector *collector, int64_t time_ns, enum heap_event_kind kind)
{
    vector_push(&collector->batch->chunk.heap.events,
                {.time_ns = time_ns, .amount = 0, .kind = kind});
}

void heap_note_start(struct collector *collector)
{
    int64_t time_ns = collector->batch->chunk.info.begin_ns;
    add_mark(collector, time_ns, HEAP_MAPPINGS_ARE_RECORDED);
    if (collector->heap_misses_past)
        add_mark(collector, time_ns, HEAP_PAST_IS_UNKNOWN);
}

void heap_note_attach(struct collector *collector)
{
    if (!collector->heap_misses_past)
        add_mark(collector, collector->batch->chunk.info.begin_ns, HEAP_PAST_IS_UNKNOWN);
    collector->heap_misses_past = true;
}

static void add_of_process(struct collector *collector, struct process *process, int64_t time_ns,
                           uint32_t kind, uint64_t amount)
{
    uint32_t thread = batch_add_thread(collector->batch, process, 0);
    vector_push(&collector->batch->chunk.heap.events, {.time_ns = time_ns - collector->start_ns,
                                                       .amount = amount,
                                                       .kind = kind,
                                                       .thread = thread});
}

static bool was_read(const struct process *process)
{
    return process->resident[RESIDENT_FILES] || process->resident[RESIDENT_HEAP];
}

void heap_state_resident(struct collector *collector, struct process *process, int64_t time_ns)
{
    for (uint32_t part = 0; was_read(process) && part < RESIDENT_PARTS; part++)
        add_of_process(collector, process, time_ns, HEAP_RESIDENT + part, process->resident[part]);
}

void heap_state_end(struct collector *collector, struct process *process, int64_t time_ns)
{
    if (was_read(process))
        add_of_process(collector, process, time_ns, HEAP_PROCESS_ENDED, 0);
    memset(process->resident, 0, sizeof process->resident);
}

static void restate_block(struct collector *collector, struct process *process,
                          const struct map_entry *block, const struct batch *old_stacks,
                          int64_t time_ns)
{
    struct heap_origin *origin = block->pointer;
    batch_read_stack(old_stacks, origin->stack, &collector->frames);
    origin->stack = batch_add_stack(collector->live_stacks, &collector->frames, 0, STACK_IS_WHOLE);
    map_insert(&process->heap_blocks, block->key)->number = next_sequence(collector);
    struct batch *batch = collector->batch;
    struct chunk_heap_event event = {.time_ns = time_ns,
                                     .amount = origin->size,
                                     .kind = origin->is_from_pool ? HEAP_POOL_STILL_LIVE
                                                                  : HEAP_STILL_LIVE,
                                     .thread = batch_add_thread(batch, process, origin->tid)};
    event.stack = batch_add_stack(batch, &collector->frames, 0, STACK_IS_WHOLE);
    vector_push(&batch->chunk.heap.events, event);
    collector_make_room(collector);
}

void heap_restate(struct collector *collector)
{
    if (!collector->live_stacks)
        return;
    struct batch *old_stacks = collector->live_stacks;
    int64_t time_ns = collector->batch->chunk.info.begin_ns;
    collector->live_stacks = must_calloc(1, sizeof *collector->live_stacks);
    add_mark(collector, time_ns, HEAP_RESTATED);
    heap_note_start(collector);
    vector_each (process, &collector->processes.in_order)
        map_each (block, &(*process)->heap_origins)
            restate_block(collector, *process, block, old_stacks, time_ns);
    batch_destroy(old_stacks);
}
