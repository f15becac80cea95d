#include "capture/collect/collector.h"

#include <dwell.h>

#include "base/clock.h"
#include "unwind/go_frames.h"
#include "unwind/thunks.h"

/* The streams of samples take the other ids, from 1. */
enum {
    HEAP_STREAM_ID = 2
};

void collector_init(struct collector *collector)
{
    *collector = (struct collector){
        .start_ns = monotonic_ns(),
        .wall_start_ns = clock_ns(CLOCK_REALTIME),
        .command = "",
        .runtimes = runtimes_create(),
        .batch = must_calloc(1, sizeof *collector->batch),
    };
    module_cache_init(&collector->modules);
}

static void add_stream_to_batch(struct batch *batch, const struct sample_stream *stream)
{
    uint64_t id = stream->index + 1;
    vector_push(&batch->chunk.sampled,
                {.stream = {.id = id + (id >= HEAP_STREAM_ID), .first_sequence = stream->sequence},
                 .type = stream->type,
                 .period = stream->period,
                 .sampler = string_table_intern(&batch->chunk.strings, stream->sampler ?: "")});
}

struct sample_stream *collector_open_stream(struct collector *collector,
                                            struct sample_stream stream)
{
    stream.index = collector->stream_count++;
    collector->streams[stream.index] = stream;
    add_stream_to_batch(collector->batch, &stream);
    return &collector->streams[stream.index];
}

int64_t sample_stream_total(const struct sample_stream *stream)
{
    int64_t total = 0;
    for (size_t cause = 0; cause < TRUNCATIONS; cause++)
        total += stream->weights[cause];
    return total;
}

struct batch *collector_take_batch(struct collector *collector, int64_t now_ns)
{
    struct batch *batch = collector->batch;
    struct chunk *chunk = &batch->chunk;
    if (collector->batch_listener.on_closing)
        collector->batch_listener.on_closing(collector->batch_listener.context);
    late_stacks_forget_batch(&collector->late_stacks);
    chunk->info.wall_start_ns = collector->wall_start_ns;
    chunk->info.end_ns = now_ns - collector->start_ns;
    chunk->info.command = string_table_intern(&chunk->strings, collector->command);
    chunk->info.producer = string_table_intern(&chunk->strings, "dwell " DWELL_VERSION);
    chunk->heap.period = collector->heap_period;
    chunk->heap.stream = (struct chunk_stream){HEAP_STREAM_ID, collector->heap_sequence};
    collector->heap_sequence += chunk->heap.events.count;

    collector->batch = must_calloc(1, sizeof *collector->batch);
    collector->batch_number++;
    collector->batch->chunk.info.begin_ns = chunk->info.end_ns;
    for (uint32_t i = 0; i < collector->stream_count; i++) {
        collector->streams[i].sequence += chunk->sampled.items[i].samples.count;
        add_stream_to_batch(collector->batch, &collector->streams[i]);
    }
    return batch;
}

void collector_make_room(struct collector *collector)
{
    if (batch_is_full(collector->batch) && !collector->label_listener.await_label)
        collector->submit(collector->submit_context,
                          collector_take_batch(collector, collector->is_replay
                                                              ? collector->replayed_ns
                                                              : monotonic_ns()));
}

struct process *collector_process(struct collector *collector, pid_t pid)
{
    collector->totals.processes += !process_table_find(&collector->processes, pid);
    struct process *process = process_table_get(&collector->processes, pid);
    process->is_of_past = collector->is_replay;
    return process;
}

void collector_await_label(struct collector *collector, pid_t pid, pid_t tid,
                           struct unlabelled_sample sample)
{
    const struct label_listener *listener = &collector->label_listener;
    sample.time_ns -= collector->start_ns;
    if (listener->await_label)
        listener->await_label(listener->context, pid, tid, sample);
}

static struct runtime_sample runtime_sample_of(const struct collector *collector,
                                               const struct taken_sample *sample,
                                               const struct snapshot *snapshot)
{
    return (struct runtime_sample){.pid = sample->process->pid,
                                   .tid = sample->tid,
                                   .time_ns = sample->time_ns,
                                   .batch_number = collector->batch_number,
                                   .space = sample->space,
                                   .snapshot = snapshot,
                                   .python = sample->python};
}

static bool is_or_descends_from(const struct collector *collector, const struct process *process,
                                pid_t ancestor)
{
    /* Ids are used again, so the parents may lead in a circle. */
    for (size_t left = collector->processes.in_order.count; process && left; left--) {
        if (process->pid == ancestor || process->parent == ancestor)
            return true;
        process =
            process->parent ? process_table_find(&collector->processes, process->parent) : NULL;
    }
    return false;
}

/* A Go program's C libraries have the preloaded library's hooks. */
static void leave_thunks(const struct collector *collector, const struct taken_sample *sample,
                         struct snapshot *snapshot, const struct snapshot *mirror)
{
    const struct injected_process *injection =
        collector_find_injection(collector, sample->process->pid, sample->space);
    /* Two workers of one master have their thunks at different addresses, and so do their forks. */
    bool is_own = injection && is_or_descends_from(collector, sample->process, injection->pid);
    if (!injection ||
        !thunks_leave(&injection->space, is_own ? &injection->thunks : NULL, snapshot, mirror))
        thunks_leave(&sample->process->loader_view,
                     snapshot->hooks ? &snapshot->hooks->thunks : NULL, snapshot, mirror);
}

/* A Go probe returns to a thunk, which no file holds. The walk goes on in the hooked function. */
static enum truncation unwind_past_probe(const struct collector *collector,
                                         const struct taken_sample *sample,
                                         code_frame_vector *frames, struct unwind_trail *trail,
                                         enum truncation truncation)
{
    struct snapshot snapshot = *sample->snapshot;
    /* The chain is of use only with the frame pointer that it began at. */
    if (trail->registers.values[REGISTER_FP] != snapshot.registers.values[REGISTER_FP])
        snapshot.chain_length = 0;
    snapshot.registers = trail->registers;
    leave_thunks(collector, sample, &snapshot, &trail->mirror);
    if (snapshot.registers.values[REGISTER_PC] == trail->registers.values[REGISTER_PC])
        return truncation;
    frames->count -= frames->count && !vector_last(frames).module;
    return unwind_with_trail(sample->space, &snapshot, frames, trail);
}

static enum truncation unwind_sample(const struct collector *collector,
                                     const struct taken_sample *sample, code_frame_vector *frames,
                                     struct unwind_trail *trail)
{
    struct snapshot snapshot = *sample->snapshot;
    const struct code_region *region =
        vector_find_range(&sample->space->regions, snapshot.registers.values[REGISTER_PC]);
    if (!region || !region->module)
        leave_thunks(collector, sample, &snapshot, &(struct snapshot){0});
    struct runtime_sample unwound = runtime_sample_of(collector, sample, &snapshot);
    enum truncation truncation = runtimes_unwind(collector->runtimes, &unwound, frames, trail);
    if (truncation == TRUNCATED_NO_CALL || truncation == TRUNCATED_NO_FILE)
        truncation = unwind_past_probe(collector, sample, frames, trail, truncation);
    return truncation;
}

static enum truncation follow_chain(const struct taken_sample *sample, code_frame_vector *frames)
{
    for (size_t i = 0; i < sample->user_depth; i++) {
        uint64_t address = sample->user_chain[i] - (i > 0);
        const struct code_region *region = vector_find_range(&sample->space->regions, address);
        if (region && region->module)
            vector_push(frames, {.module = region->module, .address = address - region->bias});
        else if (!i || vector_last(frames).module)
            vector_push(frames, marker_frame(MARKER_UNKNOWN));
    }
    return sample->chain_truncation;
}

static enum woven add_python(const struct collector *collector, const struct taken_sample *sample,
                             code_frame_vector *frames, const struct unwind_trail *trail,
                             enum truncation truncation)
{
    struct runtime_sample unwound = runtime_sample_of(collector, sample, sample->snapshot);
    return runtimes_add_python(collector->runtimes, &unwound, frames, trail, truncation);
}

enum truncation collector_unwind(const struct collector *collector,
                                 const struct taken_sample *sample, code_frame_vector *frames,
                                 struct unwind_trail *trail)
{
    bool keeps_extents = trail->keeps_extents;
    enum truncation truncation = unwind_sample(collector, sample, frames, trail);
    add_python(collector, sample, frames, trail, truncation);
    go_frames_elide(frames, truncation);
    trail->keeps_extents = keeps_extents;
    if (!keeps_extents)
        vector_free(&trail->extents);
    return truncation;
}

static void note_in_ledger(const struct collector *collector, const struct taken_sample *sample,
                           uint32_t stack, uint32_t goroutine_tags)
{
    struct thread_ledger *ledger = process_thread_ledger(sample->process, sample->tid);
    ledger->periods += (int64_t)sample->weight;
    ledger->last_stack = stack;
    ledger->last_goroutine_tags = goroutine_tags;
    ledger->last_batch = collector->batch_number;
    ledger->last_sample_ns = sample->time_ns;
}

void collector_add_sample(struct collector *collector, struct sample_stream *stream,
                          const struct taken_sample *sample)
{
    struct batch *batch = collector->batch;
    code_frame_vector *frames = &collector->frames;
    frames->count = 0;
    struct chunk_samples *sampled = &batch->chunk.sampled.items[stream->index];
    struct sample_place place = {.stream = stream->index,
                                 .index = (uint32_t)sampled->samples.count};
    const struct goroutine_witness *witness = &collector->goroutine_witness;
    bool is_of_go = sample->snapshot && !sample->space->python &&
                    goroutine_witness_knows(witness, sample->space->executable);
    struct unwind_trail trail = {
        .keeps_extents = is_of_go || late_stacks_is_watching(&collector->late_stacks, sample->tid)};
    enum truncation truncation = sample->snapshot ? unwind_sample(collector, sample, frames, &trail)
                                 : sample->user_chain ? follow_chain(sample, frames)
                                                      : TRUNCATED_NO_REGISTERS;
    uint32_t late_callers = 0;
    enum woven woven =
        sample->snapshot ? add_python(collector, sample, frames, &trail, truncation) : WOVE_NOTHING;
    collector->runtimes->woven_samples += woven != WOVE_NOTHING;
    collector->runtimes->marked_samples += woven == WOVE_MARKS;
    /* The proof of a stack's outer part knows only of native frames. */
    if (sample->may_be_completed && sample->snapshot && !woven)
        late_callers =
            late_stacks_note(&collector->late_stacks,
                             &(struct late_sample){.process = sample->process,
                                                   .tid = sample->tid,
                                                   .time_ns = sample->time_ns,
                                                   .snapshot = sample->snapshot,
                                                   .truncation = truncation,
                                                   .unwound = {.frames = frames, .trail = &trail}},
                             batch);
    go_frames_elide(frames, truncation);
    struct goroutine_tags goroutine = {0};
    if (is_of_go)
        witness->tag_running(witness->context, sample, frames, &trail, &goroutine);
    uint32_t goroutine_tags = batch_add_goroutine_tags(batch, &goroutine);
    buffer_deinit(&goroutine.pairs);
    vector_free(&trail.extents);
    /* Part-way through exec, a thread has no user code yet. */
    if (sample->in_kernel && frames->count == 1 && !frames->items[0].module) {
        frames->count = 0;
        truncation = TRUNCATED_NO_REGISTERS;
    }
    if (!frames->count && !sample->in_kernel)
        vector_push(frames, marker_frame(MARKER_UNKNOWN));

    collector->truncation = truncation = late_callers ? STACK_IS_WHOLE : truncation;
    uint32_t stack = late_callers ? batch_add_callees(batch, late_callers, frames)
                                  : batch_add_stack(batch, frames, 0, truncation);
    if (stream == collector->cpu && collector->keeps_thread_ledgers)
        note_in_ledger(collector, sample, stack, goroutine_tags);
    if (sample->in_kernel)
        stack = batch_add_frame(batch, stack, marker_frame(MARKER_KERNEL));
    for (size_t i = sample->in_kernel && collector->kernel ? sample->kernel_depth : 0; i--;)
        stack = batch_add_frame(batch, stack,
                                (struct code_frame){.module = collector->kernel,
                                                    .address = sample->kernel_chain[i] - (i > 0)});
    vector_push(&sampled->samples, {.time_ns = sample->time_ns - collector->start_ns,
                                    .weight = sample->weight,
                                    .thread = batch_add_thread(batch, sample->process, sample->tid),
                                    .stack = stack});
    vector_last(&sampled->samples).tags =
        batch_add_tags(batch, goroutine_tags, sample->tags, sample->tag_count);
    batch_note_goroutine_sample(batch, place, goroutine_tags);
    collector_await_label(collector, sample->process->pid, sample->tid,
                          (struct unlabelled_sample){.place = place,
                                                     .time_ns = sample->time_ns,
                                                     .position = sample->event_position});
    stream->weights[truncation] += (int64_t)sample->weight;
    collector_make_room(collector);
}

void collector_add_stackless(struct collector *collector, const struct sample_stream *stream,
                             struct thread_identity thread, enum marker marker, uint64_t weight)
{
    struct batch *batch = collector->batch;
    uint32_t stack = batch_add_frame(batch, 0, marker_frame(marker));
    vector_push(&batch->chunk.sampled.items[stream->index].samples,
                {.time_ns = monotonic_ns() - collector->start_ns,
                 .weight = weight,
                 .thread = batch_add_identity(batch, thread),
                 .stack = stack});
}

void collector_deinit(struct collector *collector)
{
    batch_destroy(collector->batch);
    batch_destroy(collector->live_stacks);
    late_stacks_deinit(&collector->late_stacks);
    founders_deinit(&collector->founders);
    process_table_deinit(&collector->processes);
    vector_each (injection, &collector->injections)
        injected_process_deinit(injection);
    vector_free(&collector->injections);
    runtimes_destroy(collector->runtimes);
    module_release(collector->kernel);
    module_cache_deinit(&collector->modules);
    notice_set_deinit(&collector->notices);
    warnings_deinit(&collector->warnings);
    vector_free(&collector->frames);
}
