#include "capture/session/heap_events.h"

#include "unwind/go_frames.h"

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
}

void heap_add_allocation(struct collector *collector, const struct heap_allocation *allocation)
{
    struct process *process = allocation->process;
    collector->frames.count = 0;
    enum truncation truncation =
        allocation->snapshot
            ? unwind(&process->loader_view, allocation->snapshot, &collector->frames)
            : TRUNCATED_MODULES_UNKNOWN;
    if (!truncation && collector->frames.count <= 1)
        truncation = TRUNCATED_NO_CALL;
    go_frames_elide(&collector->frames, truncation);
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
    vector_push(&collector->batch->chunk.heap.events,
                {.time_ns = time_ns, .amount = 0, .kind = HEAP_RESTATED});
    vector_each (process, &collector->processes.in_order)
        map_each (block, &(*process)->heap_origins)
            restate_block(collector, *process, block, old_stacks, time_ns);
    batch_destroy(old_stacks);
}
