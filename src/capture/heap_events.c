#include "capture/heap_events.h"

static uint64_t next_sequence(const struct collector *collector)
{
    return collector->heap_sequence + collector->batch->chunk.heap.events.count;
}

void heap_add_allocation(struct collector *collector, const struct heap_allocation *allocation)
{
    struct process *process = allocation->process;
    collector->frames.count = 0;
    bool is_whole = allocation->snapshot &&
                    unwind(&process->loader_view, allocation->snapshot, &collector->frames);
    uint32_t stack = collector_add_stack(collector, 1, is_whole && collector->frames.count > 1);
    map_insert(&process->heap_blocks, allocation->id)->number = next_sequence(collector);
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
            (struct unlabelled_sample){(uint32_t)collector->batch->chunk.heap.events.count - 1,
                                       true, allocation->time_ns, allocation->event_position});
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
}

void heap_release_all(struct collector *collector, struct process *process, int64_t time_ns,
                      enum heap_event_kind kind)
{
    map_each (block, &process->heap_blocks)
        end_block(collector, block->number, time_ns, kind);
    map_deinit(&process->heap_blocks);
}
