#include "capture/events/event_source.h"

#include "base/clock.h"
#include "capture/processes/proc_files.h"
#include "recording/waits.h"

enum {
    BUSY_WORDS = 1 << 12,
};

/* A live reader hears that time has passed, and can announce the calls that are still running. */
#define FEED_INTERVAL_NS (50 * MILLISECOND)

static uint64_t thread_key(pid_t pid, pid_t tid)
{
    return map_key_pair((uint32_t)pid, (uint32_t)tid);
}

/* Whether its process has gone on to run another program. */
static bool was_replaced(const struct event_source *source, const struct event_stream *stream)
{
    const struct process *process = process_table_find(&source->collector->processes, stream->pid);
    return process &&
           (process->image > (uint32_t)stream->owner || process->exec_ns > stream->opened_ns);
}

void event_source_init(struct event_source *source, struct ring_reader *session,
                       struct collector *collector)
{
    *source = (struct event_source){.session = session, .collector = collector};
    struct event_context *context = &source->context;
    context->area = &session->session->events;
    context->sites = (struct text){session->pool.sites, session->pool.layout.sites_size};
    context->settings = session->events;
    context->labels = (struct label_context){.name_site = event_site_name, .site_context = context};
    event_clock_init(&context->clock, context->settings.uses_ticks, collector->start_ns);
}

static void begin_stream(struct event_source *source, struct event_ring_state *ring)
{
    struct event_stream *stream = &ring->stream;
    struct event_ring_header *header = stream->header;
    uint32_t id = header->stream;
    uint64_t owner = header->owner;
    int64_t opened_ns = header->opened_ns;
    if (!id)
        return;
    if (id > MAX_EVENT_STREAM || (pid_t)(owner >> 32) != stream->pid ||
        opened_ns < source->collector->start_ns || opened_ns > monotonic_ns()) {
        /* A thread that does use it says so again; its time is then all that has to be mended. */
        source->context.saw_damage = true;
        header->stream = 0;
        header->opened_ns = source->collector->start_ns;
        return;
    }
    stream->trace.stream.id = stream->id = id;
    stream->owner = owner;
    stream->tid = thread_ids_translate(&source->session->thread_ids, stream->pid, header->tid);
    stream->opened_ns = ring->released_at_ns = opened_ns;
    stream->last_ns = opened_ns - source->collector->start_ns;
    collector_process(source->collector, stream->pid);
    map_insert(&source->rings_by_thread, thread_key(stream->pid, stream->tid))->pointer = ring;
}

static void adopt_new_streams(struct event_source *source)
{
    struct shared_pool *pool = &source->session->pool;
    for (uint32_t extent = 0; shared_pool_hold_next(pool, EXTENT_EVENTS, &extent); extent++)
        vector_push(&source->rings, event_ring_create(pool, extent));
    vector_each (ring, &source->rings)
        if (!(*ring)->stream.id)
            begin_stream(source, *ring);
}

static void await_label(void *context, pid_t pid, pid_t tid, struct unlabelled_sample sample)
{
    struct event_source *source = context;
    /* A thread may open its stream and take a sample after the round has begun. */
    if (sample.position && !map_find(&source->rings_by_thread, thread_key(pid, tid)))
        adopt_new_streams(source);
    struct event_ring_state *ring = map_pointer(&source->rings_by_thread, thread_key(pid, tid));
    struct event_stream *stream = ring ? &ring->stream : NULL;
    if (!stream || was_replaced(source, stream))
        return;
    struct span_labels *labels = &stream->labels;
    struct sample_queue *queue = sample.position ? &labels->by_position : &labels->by_time;
    /* Each source's samples come in order, but one source after another. */
    size_t place = queue->samples.count;
    vector_push(&queue->samples, sample);
    struct unlabelled_sample *queued = queue->samples.items;
    for (; !sample.position && place > queue->next && queued[place - 1].time_ns > sample.time_ns;
         place--)
        queued[place] = queued[place - 1];
    queued[place] = sample;
}

void event_source_begin_round(struct event_source *source)
{
    if (!source->session)
        return;
    source->context.labels_samples =
        source->collector->stream_count || source->collector->heap_period;
    source->context.horizon_ns = event_clock_read(&source->context.clock);
    adopt_new_streams(source);
    source->collector->label_listener = (struct label_listener){
        .await_label = await_label,
        .context = source,
        .horizon_ns = source->collector->start_ns + source->context.horizon_ns};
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
    struct chunk_thread thread = {.pid = (uint32_t)stream->pid, .tid = (uint32_t)stream->tid};
    if (stream->header) {
        AUTO_FREE char *name = is_running ? proc_thread_name(stream->pid, stream->tid) : NULL;
        thread.name = add_task_name(chunk, name, stream->header->thread_name);
        thread.process_name = add_task_name(chunk, NULL, stream->header->process_name);
    }
    if (source->context.is_cut && source->context.calls->session)
        count_open_calls(stream, chunk);
    vector_push(&chunk->threads, thread);
    trace->thread = (uint32_t)chunk->threads.count;
    vector_push(&chunk->traces, *trace);
    *trace = (struct chunk_trace){
        .stream = {stream->id, trace->stream.first_sequence + trace->count},
        .last_mark = trace->last_mark,
        .start = {.mark = trace->last_mark,
                  .open_calls = (uint64_t)GREATER(stream->open_calls, 0),
                  .goroutine = stream->goroutine},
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
        hand_in(source, &(*ring)->stream, !(*ring)->has_ended);
    hand_in(source, &source->ringless, false);
    int64_t now_ns = monotonic_ns() - source->collector->start_ns;
    chunk->kind = CHUNK_OF_EVENTS;
    chunk->info = (struct chunk_info){.wall_start_ns = source->collector->wall_start_ns,
                                      .begin_ns = source->written_ns,
                                      .end_ns = now_ns};
    source->written_ns = now_ns;
    if (source->is_live || chunk->traces.count)
        event_namer_add(&source->namer, source->feed, chunk, &source->context.batch.callers,
                        source->context.batch.size);
    trace_batch_deinit(&source->context.batch);
}

static void retire(struct event_source *source, struct event_ring_state *ring)
{
    struct event_stream *stream = &ring->stream;
    if (stream->id) {
        event_stream_add_loss(stream, &source->context, stream->header->lost,
                              stream->header->lost_ends);
        hand_in(source, stream, false);
    }
    uint64_t key = thread_key(stream->pid, stream->tid);
    if (map_pointer(&source->rings_by_thread, key) == ring)
        map_remove(&source->rings_by_thread, key);
    event_ring_free_extents(ring, &source->session->pool);
    event_ring_destroy(ring);
}

static void find_end(struct event_source *source, struct event_ring_state *ring)
{
    struct event_context *context = &source->context;
    if (!event_ring_find_end(ring, &source->session->pool, context->settings.ring_size))
        context->saw_damage = true;
    if (ring->stream.header->ends_foreign_spans && context->labels_samples)
        event_stream_look_ahead(&ring->stream, context);
}

static void label_the_rest(struct event_source *source, struct event_stream *stream)
{
    struct span_labels *labels = &stream->labels;
    if (stream->has_own_clock && labels->by_time.samples.count) {
        labels->by_time.next = labels->by_time.samples.count = 0;
        collector_notice(source->collector, OWN_CLOCK_NOTICE
                         ", so its waits and the kernel's samples cannot be labelled with its "
                         "spans; the samples of --sampler=timer can");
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
        if ((*ring)->stream.id) {
            find_end(source, *ring);
            vector_push(&unread, *ring);
        }
    }
    while (unread.count) {
        size_t kept = 0;
        bool has_moved = false;
        vector_each (ring, &unread) {
            uint64_t position = (*ring)->stream.position;
            if (event_stream_read(&(*ring)->stream, context))
                unread.items[kept++] = *ring;
            has_moved |= (*ring)->stream.position != position;
            context->is_stuck &= !has_moved;
            event_ring_release(*ring, &source->session->pool);
            if (trace_batch_is_full(&context->batch))
                write_batch(source);
        }
        unread.count = kept;
        context->is_stuck = kept && !has_moved;
    }
    size_t running = 0;
    vector_each (ring, &source->rings) {
        struct event_stream *stream = &(*ring)->stream;
        label_the_rest(source, stream);
        if ((*ring)->has_ended && (!stream->id || event_stream_is_drained(stream, context)))
            retire(source, *ring);
        else
            source->rings.items[running++] = *ring;
    }
    source->rings.count = running;
    /* After the threads' labels, which are empty for a Go thread that has opened a ring. */
    goroutine_labels_apply(&context->requests.goroutines, source->collector->batch);
    map_deinit(&context->labels.ended_elsewhere);
    count_ringless(source);
    if (source->is_live &&
        (context->batch.size || context->horizon_ns > source->written_ns + FEED_INTERVAL_NS))
        write_batch(source);
    collector_make_room(source->collector);
    return context->events - events_before > BUSY_WORDS;
}

void event_source_sweep(struct event_source *source)
{
    root_callers_sweep(&source->context.calls->callers, source->session,
                       monotonic_ns() - source->collector->start_ns, source->context.horizon_ns);
    vector_each (ring, &source->rings) {
        const struct event_stream *stream = &(*ring)->stream;
        if (!(*ring)->has_ended && ((stream->id && was_replaced(source, stream)) ||
                                    thread_has_ended(stream->pid, stream->tid))) {
            (*ring)->has_ended = true;
            source->session->session->ended_threads++;
        }
    }
}

void event_source_flush(struct event_source *source, bool is_last)
{
    if (!source->session)
        return;
    vector_each (ring, &source->rings)
        if (is_last && (*ring)->stream.id)
            event_stream_add_loss(&(*ring)->stream, &source->context, (*ring)->stream.header->lost,
                                  (*ring)->stream.header->lost_ends);
    write_batch(source);
    goroutine_labels_apply(&source->context.requests.goroutines, source->collector->batch);
    if (is_last)
        worker_finish(&source->namer.worker);
    if (source->context.requests.has_too_many_names)
        collector_notice_about(source->collector, AFFECTS_EVENTS, TOO_MANY_NAMES_NOTICE);
    if (source->context.saw_damage)
        collector_notice(source->collector, DAMAGE_NOTICE);
}

void event_source_deinit(struct event_source *source)
{
    struct event_context *context = &source->context;
    vector_each (ring, &source->rings)
        event_ring_destroy(*ring);
    vector_free(&source->rings);
    chunk_trace_deinit(&source->ringless.trace);
    map_deinit(&source->rings_by_thread);
    thread_ids_deinit(&context->thread_ids);
    event_clock_deinit(&context->clock);
    trace_batch_deinit(&context->batch);
    call_requests_deinit(&context->requests);
    map_deinit(&context->request_edges);
    map_deinit(&context->site_names);
    string_table_deinit(&context->site_strings);
}
