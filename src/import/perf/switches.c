#include "import/perf/switches.h"

#include "recording/waits.h"

struct switched_thread {
    pid_t pid;
    int64_t out_ns; /* 0 while it runs */
    bool was_preempted;
    code_frame_vector frames; /* where it was switched out, if that is known. Retained */
    enum truncation truncation;
};

static struct switched_thread *thread_for(struct perf_switches *switches, pid_t tid)
{
    struct map_entry *entry = map_insert(&switches->threads, (uint32_t)tid);
    return entry->pointer = entry->pointer ?: must_calloc(1, sizeof(struct switched_thread));
}

static void forget_stack(struct switched_thread *thread)
{
    vector_each (frame, &thread->frames)
        module_release(frame->module);
    thread->frames.count = 0;
}

void perf_switches_note_stack(struct perf_switches *switches, const struct collector *collector,
                              pid_t tid)
{
    struct switched_thread *thread = thread_for(switches, tid);
    forget_stack(thread);
    vector_each (frame, &collector->frames) {
        module_retain(frame->module);
        vector_push(&thread->frames, *frame);
    }
    thread->truncation = collector->truncation;
}

static void end_wait(struct perf_switches *switches, struct collector *collector, pid_t tid,
                     struct switched_thread *thread)
{
    int64_t length_ns = collector->replayed_ns - thread->out_ns;
    if (thread->out_ns && length_ns > 0) {
        struct batch *batch = collector->batch;
        uint32_t stack = thread->frames.count
                             ? batch_add_stack(batch, &thread->frames, 0, thread->truncation)
                             : 0;
        if (thread->was_preempted || !stack)
            stack = batch_add_frame(
                batch, stack,
                marker_frame(thread->was_preempted ? MARKER_RUNQUEUE : MARKER_UNSAMPLED));
        const struct sample_tag kind = {
            .key = TAG_WAIT,
            .text = wait_kind_names[thread->was_preempted ? WAIT_RUNQUEUE : WAIT_OTHER]};
        vector_push(
            &batch->chunk.sampled.items[switches->stream->index].samples,
            {.time_ns = collector->replayed_ns - collector->start_ns,
             .weight = (uint64_t)length_ns,
             .length_ns = length_ns,
             .thread = batch_add_thread(batch, collector_process(collector, thread->pid), tid),
             .stack = stack,
             .tags = batch_add_tags(batch, 0, &kind, 1)});
        collector_make_room(collector);
    }
    thread->out_ns = 0;
    forget_stack(thread);
}

void perf_switches_add(struct perf_switches *switches, struct collector *collector,
                       const struct perf_file_record *record)
{
    /* A processor with nothing to do has the tid 0, and a thread that has ended -1. */
    if (record->tid <= 0 || !record->time_ns)
        return;
    if (!switches->stream)
        switches->stream = collector_open_stream(
            collector, (struct sample_stream){
                           .type = WAIT_SAMPLE_TYPE, .period = 1, .sampler = WAITS_BY_SWITCHES});
    struct switched_thread *thread = thread_for(switches, record->tid);
    if (!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
        end_wait(switches, collector, record->tid, thread);
        return;
    }
    thread->pid = record->pid;
    thread->out_ns = collector->replayed_ns;
    thread->was_preempted = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
}

void perf_switches_finish(struct perf_switches *switches, struct collector *collector)
{
    map_each (entry, &switches->threads)
        end_wait(switches, collector, (pid_t)entry->key, entry->pointer);
}

void perf_switches_deinit(struct perf_switches *switches)
{
    map_each (entry, &switches->threads) {
        AUTO_FREE struct switched_thread *thread = entry->pointer;
        forget_stack(thread);
        vector_free(&thread->frames);
    }
    map_deinit(&switches->threads);
}
