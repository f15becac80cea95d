#include "capture/session/mapped_ranges.h"

#include "base/clock.h"

/* Above any address of a program's, and far from overflow. */
#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

static void add_event(struct collector *collector, struct process *process,
                      const struct mapped_range *range, int64_t time_ns, enum heap_event_kind kind)
{
    if (range->is_reservation)
        return;
    struct batch *batch = collector->batch;
    const struct mapping_origin *origin = range->origin;
    struct chunk_heap_event event = {
        .time_ns = time_ns - collector->start_ns,
        .amount = range->end - range->start,
        .kind = kind,
        .thread =
            batch_add_identity(batch, (struct thread_identity){.pid = process->pid,
                                                               .tid = origin->tid,
                                                               .name = origin->thread_name,
                                                               .process_name = origin->process_name,
                                                               .executable = origin->executable})};
    event.stack = batch_add_stack(batch, &origin->frames, 1, origin->truncation);
    vector_push(&batch->chunk.heap.events, event);
    collector_make_room(collector);
}

static void insert_at(mapped_range_vector *ranges, size_t index, struct mapped_range range)
{
    struct mapped_range *last = vector_extend(ranges, 1);
    memmove(ranges->items + index + 1, ranges->items + index,
            (size_t)(last - (ranges->items + index)) * sizeof *last);
    ranges->items[index] = range;
}

/* Makes the address a boundary. Returns the index of the first range from there on. */
static size_t split_at(mapped_range_vector *ranges, uint64_t address)
{
    size_t after = vector_upper_bound(ranges, start, address);
    struct mapped_range *range = after ? &ranges->items[after - 1] : NULL;
    if (!range || range->end <= address)
        return after;
    if (range->start == address)
        return after - 1;
    struct mapped_range upper = *range;
    range->end = upper.start = address;
    upper.origin->references++;
    insert_at(ranges, after, upper);
    return after;
}

/* Moves the ranges between the two addresses to `taken`. */
static void take_out(mapped_range_vector *ranges, uint64_t start, uint64_t end,
                     mapped_range_vector *taken)
{
    size_t first = split_at(ranges, start);
    size_t last = split_at(ranges, end);
    if (first == last)
        return;
    vector_append(taken, ranges->items + first, last - first);
    memmove(ranges->items + first, ranges->items + last,
            (ranges->count - last) * sizeof *ranges->items);
    ranges->count -= last - first;
}

static void end_ranges(struct collector *collector, struct process *process,
                       mapped_range_vector *ranges, int64_t time_ns, enum heap_event_kind kind)
{
    vector_each (range, ranges)
        add_event(collector, process, range, time_ns, kind);
    mapped_ranges_free(ranges);
}

static void unmap(struct collector *collector, struct process *process, uint64_t start,
                  uint64_t end, int64_t time_ns)
{
    mapped_range_vector taken = {0};
    take_out(&process->mapped, start, end, &taken);
    end_ranges(collector, process, &taken, time_ns, HEAP_UNMAPPED);
}

/* What the thread has moved out, and is the caller's from now on. */
static mapped_range_vector take_moving(struct process *process, pid_t tid)
{
    AUTO_FREE mapped_range_vector *moving = map_pointer(&process->moving, (uint32_t)tid);
    map_remove(&process->moving, (uint32_t)tid);
    return moving ? *moving : (mapped_range_vector){0};
}

/* The first two frames are dwell's own. libc maps threads' stacks, and an allocator its heap. */
static bool is_mapped_by_runtime(const code_frame_vector *frames)
{
    const struct code_frame *caller = frames->items;
    const struct code_frame *end = frames->items + frames->count;
    while (caller < end && caller->module && caller->module->is_preloaded)
        caller++;
    return caller < end && caller->module &&
           HAS_PREFIX(path_base(caller->module->path), "libc.so", "libc-2.", "libpthread", "ld-",
                      "libjemalloc", "libtcmalloc", "libmimalloc");
}

static struct mapping_origin *describe_origin(struct collector *collector,
                                              const struct heap_allocation *allocation)
{
    enum truncation truncation = heap_unwind(collector, allocation);
    if (is_mapped_by_runtime(&collector->frames))
        return NULL;
    struct thread_identity thread = process_identify(allocation->process, allocation->tid);
    struct mapping_origin *origin = must_malloc(sizeof *origin);
    *origin = (struct mapping_origin){.references = 1,
                                      .tid = allocation->tid,
                                      .executable = module_retain(thread.executable),
                                      .truncation = truncation};
    strncpy(origin->thread_name, thread.name, sizeof origin->thread_name - 1);
    strncpy(origin->process_name, thread.process_name, sizeof origin->process_name - 1);
    vector_append(&origin->frames, collector->frames.items, collector->frames.count);
    vector_each (frame, &origin->frames)
        module_retain(frame->module);
    return origin;
}

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return (start + size + page_size() - 1) & -page_size();
}

static bool is_range(uint64_t start, uint64_t size)
{
    return size && start % page_size() == 0 && start < HIGHEST_ADDRESS && size < HIGHEST_ADDRESS;
}

void mapped_ranges_add(struct collector *collector, const struct heap_allocation *allocation,
                       enum wire_kind kind, uint64_t start, bool is_reservation)
{
    struct process *process = allocation->process;
    if (!is_range(start, allocation->size))
        return;
    struct mapped_range range = {
        .start = start, .end = end_of(start, allocation->size), .is_reservation = is_reservation};
    unmap(collector, process, range.start, range.end, allocation->time_ns);
    if (kind == WIRE_MOVE_IN) {
        mapped_range_vector moved = take_moving(process, allocation->tid);
        if (!moved.count)
            return; /* it is a file's, or is older than the recording */
        range.is_reservation = moved.items->is_reservation;
        end_ranges(collector, process, &moved, allocation->time_ns, HEAP_UNMAPPED);
    }
    if (!(range.origin = describe_origin(collector, allocation)))
        return;
    insert_at(&process->mapped, split_at(&process->mapped, start), range);
    add_event(collector, process, &range, allocation->time_ns, HEAP_MAPPED);
}

static void protect(struct collector *collector, struct process *process,
                    const struct wire_range *change)
{
    size_t first = split_at(&process->mapped, change->start);
    size_t last = split_at(&process->mapped, end_of(change->start, change->size));
    bool reserves = change->header.kind == WIRE_RESERVE;
    for (size_t i = first; i < last; i++) {
        struct mapped_range *range = &process->mapped.items[i];
        if (range->is_reservation == reserves)
            continue;
        range->is_reservation = false;
        add_event(collector, process, range, change->header.time_ns,
                  reserves ? HEAP_UNMAPPED : HEAP_MAPPED);
        range->is_reservation = reserves;
    }
}

static void put_back(struct collector *collector, struct process *process, pid_t tid,
                     int64_t time_ns)
{
    AUTO_VECTOR mapped_range_vector moving = take_moving(process, tid);
    vector_each (range, &moving) {
        unmap(collector, process, range->start, range->end, time_ns);
        insert_at(&process->mapped, split_at(&process->mapped, range->start), *range);
    }
}

void mapped_ranges_change(struct collector *collector, struct process *process, pid_t tid,
                          const struct wire_range *change)
{
    if (!is_range(change->start, change->size))
        return;
    uint64_t end = end_of(change->start, change->size);
    int64_t time_ns = change->header.time_ns;
    if (change->header.kind == WIRE_UNMAP) {
        unmap(collector, process, change->start, end, time_ns);
    } else if (change->header.kind == WIRE_MOVE_FAILED) {
        put_back(collector, process, tid, time_ns);
    } else if (change->header.kind == WIRE_MOVE_OUT) {
        /* They count as held until the move is over, so that the total does not dip. */
        mapped_range_vector unfinished = take_moving(process, tid);
        end_ranges(collector, process, &unfinished, time_ns, HEAP_UNMAPPED);
        mapped_range_vector *moving = must_calloc(1, sizeof *moving);
        take_out(&process->mapped, change->start, end, moving);
        map_insert(&process->moving, (uint32_t)tid)->pointer = moving;
    } else {
        protect(collector, process, change);
    }
}

void mapped_ranges_state_all(struct collector *collector, struct process *process, int64_t time_ns,
                             enum heap_event_kind kind)
{
    vector_each (range, &process->mapped)
        add_event(collector, process, range, time_ns, kind);
    map_each (entry, &process->moving)
        vector_each (range, (mapped_range_vector *)entry->pointer)
            add_event(collector, process, range, time_ns, kind);
    if (kind != HEAP_STILL_MAPPED)
        process_forget_mappings(process);
}
