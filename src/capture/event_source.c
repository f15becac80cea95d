#include "capture/event_source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/proc_files.h"

enum {
    /* A ring is given back to its writer in this many parts. */
    RING_PARTS = 64,
    BUSY_WORDS = 1 << 12,
};

/* A thread that takes longer over a part will not need its memory soon, so that is freed. */
#define SLOW_PART_NS (100 * MILLISECOND)

/* A live reader hears that time has passed, and can announce the calls that are still running. */
#define FEED_INTERVAL_NS (50 * MILLISECOND)

static uint64_t ring_words(const struct event_source *source)
{
    return source->context.settings.ring_size / sizeof(uint64_t);
}

static uint64_t thread_key(pid_t pid, pid_t tid)
{
    return map_key_pair((uint32_t)pid, (uint32_t)tid);
}

static size_t index_of(const struct event_source *source, const struct event_ring_state *ring)
{
    return (size_t)(ring - source->rings.items);
}

/* Whether its process has gone on to run another program. */
static bool was_replaced(const struct event_source *source, const struct event_stream *stream)
{
    const struct process *process = process_table_find(&source->collector->processes, stream->pid);
    return process &&
           (process->image > (uint32_t)stream->owner || process->exec_ns > stream->opened_ns);
}

void event_source_init(struct event_source *source, const struct ring_reader *session,
                       struct collector *collector, struct recording_writer *writer)
{
    *source = (struct event_source){session, collector, writer};
    struct event_context *context = &source->context;
    context->area = &session->session->events;
    context->settings = session->events;
    context->labels = (struct label_context){.name_site = event_site_name, .site_context = context};
    context->labels_samples = collector->cpu_period_ns || collector->heap_period;
    event_clock_init(&context->clock, context->settings.uses_ticks, collector->start_ns);
}

static off_t offset_of(const struct event_source *source, const struct event_ring_state *ring)
{
    return (off_t)event_ring_offset(source->session->layout, (uint32_t)index_of(source, ring));
}

static void free_memory(const struct event_source *source, const struct event_ring_state *ring,
                        uint64_t first_word, uint64_t count)
{
    fallocate(source->session->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              offset_of(source, ring) + (off_t)(first_word * sizeof(uint64_t)),
              (off_t)(count * sizeof(uint64_t)));
}

static void free_slot(struct event_slot *slot)
{
    memset((char *)slot + sizeof slot->owner, 0, sizeof *slot - sizeof slot->owner);
    slot->owner = 0;
}

static void adopt(struct event_source *source, struct event_ring_state *ring)
{
    struct event_area *area = source->context.area;
    struct event_slot *slot = &area->slots[index_of(source, ring)];
    uint32_t id = slot->stream;
    uint64_t owner = slot->owner;
    int64_t opened_ns = slot->opened_ns;
    if (!id)
        return;
    if (id > MAX_EVENT_STREAM || (pid_t)(owner >> 32) <= 0 ||
        opened_ns < source->collector->start_ns || opened_ns > monotonic_ns()) {
        /* A thread that does use it says so again; its time is then all that has to be mended. */
        source->context.saw_damage = true;
        slot->stream = 0;
        slot->opened_ns = source->collector->start_ns;
        return;
    }
    const uint64_t *words = ring->stream.words;
    if (!words &&
        (words = mmap(NULL, source->context.settings.ring_size, PROT_READ, MAP_SHARED,
                      source->session->descriptor, offset_of(source, ring))) == MAP_FAILED)
        memory_exhausted();
    *ring = (struct event_ring_state){.released_at_ns = opened_ns};
    ring->stream = (struct event_stream){
        .id = id,
        .owner = owner,
        .pid = (pid_t)(owner >> 32),
        .tid = (pid_t)(slot->tid & INT32_MAX),
        .opened_ns = opened_ns,
        .slot = slot,
        .words = words,
        .last_ns = opened_ns - source->collector->start_ns,
        .trace.stream.id = id,
    };
    collector_process(source->collector, ring->stream.pid);
    map_insert(&source->rings_by_thread, thread_key(ring->stream.pid, ring->stream.tid))->number =
        index_of(source, ring);
}

static void adopt_new_streams(struct event_source *source)
{
    uint32_t used = source->context.area->slots_used;
    while (source->rings.count < LESSER(used, EVENT_SLOTS))
        vector_push(&source->rings, {0});
    vector_each (ring, &source->rings)
        if (!ring->stream.id)
            adopt(source, ring);
}

static void await_label(void *context, pid_t pid, pid_t tid, struct unlabelled_sample sample)
{
    struct event_source *source = context;
    /* A thread may open its stream and take a sample after the round has begun. */
    if (sample.position && !map_find(&source->rings_by_thread, thread_key(pid, tid)))
        adopt_new_streams(source);
    const struct map_entry *entry = map_find(&source->rings_by_thread, thread_key(pid, tid));
    struct event_stream *stream = entry ? &source->rings.items[entry->number].stream : NULL;
    if (!stream || was_replaced(source, stream))
        return;
    struct span_labels *labels = &stream->labels;
    struct sample_queue *queue = sample.position ? &labels->by_position : &labels->by_time;
    vector_push(&queue->samples, sample);
}

void event_source_begin_round(struct event_source *source)
{
    if (!source->session)
        return;
    source->context.horizon_ns = event_clock_read(&source->context.clock);
    adopt_new_streams(source);
    source->collector->label_listener = (struct label_listener){await_label, source};
}

static string_id add_task_name(struct chunk *chunk, const char *current, const char *at_start)
{
    return string_table_add(&chunk->strings,
                            current
                                ? text_of(current)
                                : (struct text){at_start, strnlen(at_start, EVENT_TASK_NAME_SIZE)});
}

static void count_open_calls(struct event_stream *stream, const struct chunk *chunk)
{
    static const int8_t changes[EVENT_KINDS] = {
        [EVENT_CALL] = 1,    [EVENT_CALL_INHERITED] = 1, [EVENT_CALL_RESUME] = 1,
        [EVENT_RETURN] = -1, [EVENT_UNWOUND] = -1,       [EVENT_CALL_SUSPEND] = -1};
    struct cursor types = cursor_over(stream->trace.types.items, stream->trace.types.count);
    while (cursor_left(&types))
        stream->open_calls += changes[chunk->event_types.items[cursor_varint(&types) - 1].kind];
    stream->open_calls = GREATER(stream->open_calls, 0);
}

static void hand_in(struct event_source *source, struct event_stream *stream, bool is_running)
{
    struct chunk *chunk = &source->context.batch.chunk;
    struct chunk_trace *trace = &stream->trace;
    if (!trace->count)
        return;
    struct chunk_thread thread = {(uint32_t)stream->pid, (uint32_t)stream->tid};
    if (stream->slot) {
        AUTO_FREE char *name = is_running ? proc_thread_name(stream->pid, stream->tid) : NULL;
        thread.name = add_task_name(chunk, name, stream->slot->thread_name);
        thread.process_name = add_task_name(chunk, NULL, stream->slot->process_name);
    }
    if (source->context.is_cut && source->context.calls->session)
        count_open_calls(stream, chunk);
    vector_push(&chunk->threads, thread);
    trace->thread = (uint32_t)chunk->threads.count;
    vector_push(&chunk->traces, *trace);
    *trace = (struct chunk_trace){
        .stream = {stream->id, trace->stream.first_sequence + trace->count},
        .last_mark = trace->last_mark,
        .start = {trace->last_mark, (uint64_t)GREATER(stream->open_calls, 0), stream->goroutine},
    };
    stream->base = (struct trace_base){0};
    /* A busy thread will fill as much again, and growing to that would copy it twice. */
    const struct chunk_trace *handed_in = &vector_last(&chunk->traces);
    if (is_running && handed_in->count > BUSY_WORDS) {
        vector_reserve(&trace->types, handed_in->types.capacity);
        vector_reserve(&trace->times, handed_in->times.capacity);
    }
}

static void write_batch(struct event_source *source)
{
    struct chunk *chunk = &source->context.batch.chunk;
    vector_each (ring, &source->rings)
        hand_in(source, &ring->stream, !ring->has_ended);
    hand_in(source, &source->ringless, false);
    int64_t now_ns = monotonic_ns() - source->collector->start_ns;
    chunk->info = (struct chunk_info){source->collector->wall_start_ns, source->written_ns, now_ns};
    source->written_ns = now_ns;
    if (source->feed)
        chunk_feed_add(source->feed, chunk);
    else if (chunk->traces.count && !source->error)
        source->error = recording_writer_append(source->writer, chunk);
    trace_batch_deinit(&source->context.batch);
}

static void retire(struct event_source *source, struct event_ring_state *ring)
{
    struct event_stream *stream = &ring->stream;
    event_stream_add_loss(stream, &source->context, stream->slot->lost, stream->slot->lost_ends);
    hand_in(source, stream, false);
    span_labels_deinit(&stream->labels);
    buffer_deinit(&stream->values);
    uint64_t key = thread_key(stream->pid, stream->tid);
    const struct map_entry *entry = map_find(&source->rings_by_thread, key);
    if (entry && entry->number == index_of(source, ring))
        map_remove(&source->rings_by_thread, key);
    if (stream->position > BUSY_WORDS)
        free_memory(source, ring, 0, ring_words(source));
    free_slot(stream->slot);
    *stream = (struct event_stream){.words = stream->words};
}

/* An event's data is read backwards from its last word, so the words just passed are kept too. */
static void release(struct event_source *source, struct event_ring_state *ring)
{
    uint64_t part = ring_words(source) / RING_PARTS;
    while (ring->stream.position >= ring->released + part + MAX_EVENT_WORDS) {
        int64_t now = monotonic_ns();
        if (now - ring->released_at_ns > SLOW_PART_NS)
            free_memory(source, ring, ring->released % ring_words(source), part);
        ring->released_at_ns = now;
        ring->released += part;
    }
    if (ring->stream.slot->released != ring->released)
        ring->stream.slot->released = ring->released;
}

static void find_end(struct event_source *source, struct event_ring_state *ring)
{
    struct event_stream *stream = &ring->stream;
    ring->has_ended |= stream->slot->closed == true;
    stream->end = stream->slot->prepared;
    if (stream->end < stream->position || stream->end > ring->released + ring_words(source)) {
        source->context.saw_damage = true;
        stream->end = stream->position;
    }
    if (stream->slot->ends_foreign_spans && source->context.labels_samples)
        event_stream_look_ahead(stream, &source->context);
}

static void label_the_rest(struct event_source *source, struct event_stream *stream)
{
    struct span_labels *labels = &stream->labels;
    if (stream->has_own_clock && labels->by_time.samples.count) {
        labels->by_time.next = labels->by_time.samples.count = 0;
        collector_notice(source->collector,
                         "the program has a clock of its own, so the kernel's samples cannot be "
                         "labelled with its spans; those of --sampler=timer can");
    }
    while (sample_queue_peek(&labels->by_time))
        span_labels_apply(labels, &labels->by_time, &source->context.labels);
    while (sample_queue_peek(&labels->by_position))
        span_labels_apply(labels, &labels->by_position, &source->context.labels);
    span_labels_drop_ended(labels, &source->context.labels, INT64_MAX);
}

static void count_ringless(struct event_source *source)
{
    struct event_stream *stream = &source->ringless;
    struct event_area *area = source->context.area;
    uint64_t lost = area->lost_without_ring;
    if (lost == stream->lost)
        return;
    if (!stream->id) {
        stream->trace.stream.id = stream->id = ++area->last_stream % MAX_EVENT_STREAM ?: 1;
        stream->pid = source->collector->root;
        stream->opened_ns = source->collector->start_ns;
    }
    stream->last_ns = source->context.horizon_ns;
    event_stream_add_loss(stream, &source->context, lost, 0);
}

bool event_source_drain(struct event_source *source)
{
    struct event_context *context = &source->context;
    if (!source->session)
        return false;
    source->collector->label_listener = (struct label_listener){0};
    context->labels.batch = source->collector->batch;
    event_clock_read(&context->clock);
    uint64_t events_before = context->events;
    AUTO_VECTOR VECTOR(struct event_ring_state *) unread = {0};
    vector_each (ring, &source->rings) {
        if (ring->stream.id) {
            find_end(source, ring);
            vector_push(&unread, ring);
        }
    }
    while (unread.count) {
        size_t kept = 0;
        vector_each (ring, &unread) {
            if (event_stream_read(&(*ring)->stream, context))
                unread.items[kept++] = *ring;
            release(source, *ring);
            if (trace_batch_is_full(&context->batch))
                write_batch(source);
        }
        unread.count = kept;
    }
    vector_each (ring, &source->rings) {
        if (!ring->stream.id)
            continue;
        label_the_rest(source, &ring->stream);
        if (ring->has_ended && event_stream_is_drained(&ring->stream, context))
            retire(source, ring);
    }
    map_deinit(&context->labels.ended_elsewhere);
    count_ringless(source);
    if (source->feed &&
        (context->batch.size || context->horizon_ns > source->written_ns + FEED_INTERVAL_NS))
        write_batch(source);
    collector_make_room(source->collector);
    return context->events - events_before > BUSY_WORDS;
}

void event_source_sweep(struct event_source *source)
{
    vector_each (ring, &source->rings) {
        const struct event_stream *stream = &ring->stream;
        /* Signal 0 is not sent: it only asks whether the thread exists. */
        if (stream->id)
            ring->has_ended |= was_replaced(source, stream) ||
                               (tgkill(stream->pid, stream->tid, 0) != 0 && errno == ESRCH);
    }
}

void event_source_flush(struct event_source *source, bool is_last)
{
    if (!source->session)
        return;
    vector_each (ring, &source->rings)
        if (is_last && ring->stream.id)
            event_stream_add_loss(&ring->stream, &source->context, ring->stream.slot->lost,
                                  ring->stream.slot->lost_ends);
    write_batch(source);
    if (source->context.saw_damage)
        collector_notice(source->collector, DAMAGE_NOTICE);
}

void event_source_deinit(struct event_source *source)
{
    struct event_context *context = &source->context;
    vector_each (ring, &source->rings) {
        chunk_trace_deinit(&ring->stream.trace);
        span_labels_deinit(&ring->stream.labels);
        buffer_deinit(&ring->stream.values);
        if (ring->stream.words)
            munmap((void *)ring->stream.words, context->settings.ring_size);
    }
    vector_free(&source->rings);
    chunk_trace_deinit(&source->ringless.trace);
    map_deinit(&source->rings_by_thread);
    event_clock_deinit(&context->clock);
    trace_batch_deinit(&context->batch);
    map_deinit(&context->request_edges);
    map_deinit(&context->site_names);
    string_table_deinit(&context->site_strings);
    error_free(source->error);
}
