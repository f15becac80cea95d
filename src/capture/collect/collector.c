#include "capture/collect/collector.h"

#include <dwell.h>

#include "base/clock.h"
#include "unwind/go_frames.h"

enum {
    CPU_STREAM = 1,
    HEAP_STREAM
};

void collector_init(struct collector *collector)
{
    *collector = (struct collector){
        .start_ns = monotonic_ns(),
        .wall_start_ns = clock_ns(CLOCK_REALTIME),
        .command = "",
        .sampler = "",
        .batch = must_calloc(1, sizeof *collector->batch),
    };
    module_cache_init(&collector->modules);
}

struct batch *collector_take_batch(struct collector *collector, int64_t now_ns)
{
    struct batch *batch = collector->batch;
    struct chunk *chunk = &batch->chunk;
    late_stacks_complete(&collector->late_stacks, &collector->processes, batch,
                         collector->totals.truncated);
    chunk->info.wall_start_ns = collector->wall_start_ns;
    chunk->info.end_ns = now_ns - collector->start_ns;
    chunk->info.command = string_table_intern(&chunk->strings, collector->command);
    chunk->info.producer = string_table_intern(&chunk->strings, "dwell " DWELL_VERSION);
    chunk->cpu.period_ns = collector->cpu_period_ns;
    chunk->cpu.sampler = string_table_intern(&chunk->strings, collector->sampler);
    chunk->cpu.stream = (struct chunk_stream){CPU_STREAM, collector->cpu_sequence};
    collector->cpu_sequence += chunk->cpu.samples.count;
    chunk->heap.period = collector->heap_period;
    chunk->heap.stream = (struct chunk_stream){HEAP_STREAM, collector->heap_sequence};
    collector->heap_sequence += chunk->heap.events.count;

    collector->batch = must_calloc(1, sizeof *collector->batch);
    collector->batch->chunk.info.begin_ns = chunk->info.end_ns;
    return batch;
}

void collector_make_room(struct collector *collector)
{
    if (batch_is_full(collector->batch) && !collector->label_listener.await_label)
        collector->submit(collector->submit_context,
                          collector_take_batch(collector, monotonic_ns()));
}

struct process *collector_process(struct collector *collector, pid_t pid)
{
    collector->totals.processes += !process_table_find(&collector->processes, pid);
    return process_table_get(&collector->processes, pid);
}

void collector_note_injection(struct collector *collector, struct module *library, uint64_t bias)
{
    collector->injected = module_retain(library);
    collector->injected_bias = bias;
}

static void add_periods(struct collector *collector, struct process *process, pid_t tid,
                        int64_t time_ns, uint32_t stack, uint32_t periods)
{
    struct batch *batch = collector->batch;
    vector_push(&batch->chunk.cpu.samples, {time_ns - collector->start_ns,
                                            batch_add_thread(batch, process, tid), stack, periods});
}

void collector_await_label(struct collector *collector, pid_t pid, pid_t tid,
                           struct unlabelled_sample sample)
{
    const struct label_listener *listener = &collector->label_listener;
    sample.time_ns -= collector->start_ns;
    if (listener->await_label)
        listener->await_label(listener->context, pid, tid, sample);
}

/* A Go probe returns to a thunk, which no file holds. The walk goes on in the hooked function. */
static enum truncation unwind_past_probe(const struct cpu_sample *sample,
                                         const struct address_space *hooked,
                                         code_frame_vector *frames, struct unwind_trail *trail,
                                         enum truncation truncation)
{
    struct snapshot snapshot = *sample->snapshot;
    /* The chain is of use only with the frame pointer that it began at. */
    if (trail->registers.values[REGISTER_FP] != snapshot.registers.values[REGISTER_FP])
        snapshot.chain_length = 0;
    snapshot.registers = trail->registers;
    thunks_leave(hooked, &snapshot);
    if (snapshot.registers.values[REGISTER_PC] == trail->registers.values[REGISTER_PC])
        return truncation;
    frames->count -= frames->count && !vector_last(frames).module;
    return unwind_with_trail(sample->space, &snapshot, frames, trail);
}

static enum truncation unwind_sample(const struct collector *collector,
                                     const struct cpu_sample *sample, code_frame_vector *frames,
                                     struct unwind_trail *trail)
{
    struct snapshot snapshot = *sample->snapshot;
    const struct code_region *region =
        vector_find_range(&sample->space->regions, snapshot.registers.values[REGISTER_PC]);
    const struct address_space *hooked = collector->injected_space ?: &sample->process->loader_view;
    if (!region || !region->module)
        thunks_leave(hooked, &snapshot);
    enum truncation truncation = unwind_with_trail(sample->space, &snapshot, frames, trail);
    if (truncation == TRUNCATED_NO_CALL || truncation == TRUNCATED_NO_FILE)
        truncation = unwind_past_probe(sample, hooked, frames, trail, truncation);
    return truncation;
}

void collector_add_sample(struct collector *collector, const struct cpu_sample *sample)
{
    struct batch *batch = collector->batch;
    code_frame_vector *frames = &collector->frames;
    frames->count = 0;
    struct unwind_trail trail = {.keeps_extents =
                                     late_stacks_is_watching(&collector->late_stacks, sample->tid)};
    enum truncation truncation = sample->snapshot ? unwind_sample(collector, sample, frames, &trail)
                                                  : TRUNCATED_NO_REGISTERS;
    if (sample->may_be_completed)
        late_stacks_note(
            &collector->late_stacks,
            &(struct late_sample){.pid = sample->process->pid,
                                  .tid = sample->tid,
                                  .index = (uint32_t)batch->chunk.cpu.samples.count,
                                  .time_ns = sample->time_ns,
                                  .sp = sample->snapshot ? sample->snapshot->stack_address : 0,
                                  .truncation = truncation},
            frames, &trail);
    vector_free(&trail.extents);
    go_frames_elide(frames, truncation);
    /* Part-way through exec, a thread has no user code yet. */
    if (sample->in_kernel && frames->count == 1 && !frames->items[0].module) {
        frames->count = 0;
        truncation = TRUNCATED_NO_REGISTERS;
    }
    if (!frames->count && !sample->in_kernel)
        vector_push(frames, marker_frame(MARKER_UNKNOWN));

    uint32_t stack = batch_add_stack(batch, frames, 0, truncation);
    if (sample->in_kernel)
        stack = batch_add_frame(batch, stack, marker_frame(MARKER_KERNEL));
    add_periods(collector, sample->process, sample->tid, sample->time_ns, stack, sample->periods);
    collector_await_label(collector, sample->process->pid, sample->tid,
                          (struct unlabelled_sample){(uint32_t)batch->chunk.cpu.samples.count - 1,
                                                     false, sample->time_ns,
                                                     sample->event_position});
    sample->process->ledger.sampled += sample->periods;
    collector->totals.sampled += sample->periods;
    collector->totals.truncated[truncation] += sample->periods;
    collector_make_room(collector);
}

void collector_add_gap(struct collector *collector, struct process *process, enum marker marker,
                       int64_t periods)
{
    /* The kernel tells of a loss only with its next sample, when the gap may have been filled. */
    if (marker == MARKER_LOST && periods > 0) {
        int64_t known = LESSER(periods, collector->totals.unsampled - collector->totals.found_lost);
        collector->totals.found_lost += known;
        periods -= known;
    }
    if (periods <= 0)
        return;
    periods = LESSER(periods, UINT32_MAX);
    add_periods(collector, process, 0, monotonic_ns(),
                batch_add_frame(collector->batch, 0, marker_frame(marker)), (uint32_t)periods);
    if (marker == MARKER_LOST)
        collector->totals.lost += periods;
    else if (marker == MARKER_KERNEL)
        collector->totals.kernel_unsampled += periods;
    else
        collector->totals.unsampled += periods;
}

void collector_deinit(struct collector *collector)
{
    batch_destroy(collector->batch);
    batch_destroy(collector->live_stacks);
    late_stacks_deinit(&collector->late_stacks);
    process_table_deinit(&collector->processes);
    module_release(collector->injected);
    module_cache_deinit(&collector->modules);
    notice_set_deinit(&collector->notices);
    warnings_deinit(&collector->warnings);
    vector_free(&collector->frames);
}
