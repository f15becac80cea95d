#include "import/go/events.h"

enum {
    FULL_EVENTS = 1 << 18,
    FULL_TEXT = 16 << 20,
};

struct event_stream_slot {
    uint64_t id;
    uint64_t sequence; /* of its next event */
    uint64_t mark;
    size_t run; /* one more than its index among the chunk's traces, or 0 */
    struct trace_base base;
};

static struct chunk_trace *run_of(struct go_events *events, struct event_stream_slot *stream)
{
    if (!stream->run) {
        vector_push(&events->chunk.traces,
                    {.stream = {.id = stream->id, .first_sequence = stream->sequence},
                     .thread = 1,
                     .last_mark = stream->mark});
        stream->run = events->chunk.traces.count;
        stream->base = (struct trace_base){0};
    }
    return &events->chunk.traces.items[stream->run - 1];
}

static uint64_t write_event(struct go_events *events, struct event_stream_slot *stream,
                            enum event_kind kind, struct text name, struct trace_fields fields)
{
    struct chunk *chunk = &events->chunk;
    struct chunk_trace *run = run_of(events, stream);
    fields.mark = fields.mark ? ++stream->mark : 0;
    struct chunk_event_type type = {.kind = kind,
                                    .name =
                                        name.length ? string_table_add(&chunk->strings, name) : 0,
                                    .fields = trace_fields_present(&fields)};
    struct map_entry *known =
        map_insert(&events->types, map_key_pair(type.name, type.fields << 8 | kind));
    if (!known->number) {
        vector_push(&chunk->event_types, type);
        known->number = chunk->event_types.count;
    }
    trace_encode_event(run, &stream->base, (uint32_t)known->number, events->time_ns);
    trace_encode_fields(run, &stream->base, &fields);
    stream->sequence++;
    events->count++;
    return fields.mark ? event_id(stream->id, fields.mark) : 0;
}

static struct event_stream_slot *take_stream(struct go_events *events)
{
    if (events->free_streams.count)
        return events->free_streams.items[--events->free_streams.count];
    struct event_stream_slot *stream = must_calloc(1, sizeof *stream);
    vector_push(&events->streams, stream);
    stream->id = events->streams.count;
    return stream;
}

uint64_t go_events_add(struct go_events *events, struct traced_goroutine *goroutine,
                       enum event_kind kind, struct text name, struct trace_fields fields)
{
    if (!events->packer)
        return 0;
    /* Its start is written while it is still on no thread, and flows are too many to say it for. */
    bool is_placed = kind != EVENT_THREAD_START && kind != EVENT_REQUEST_JOIN;
    bool has_moved = is_placed && kind != EVENT_FLOW_SEND && kind != EVENT_FLOW_RECEIVE &&
                     goroutine->thread != events->thread;
    if (!goroutine->stream || has_moved) {
        goroutine->stream = goroutine->stream ?: take_stream(events);
        goroutine->thread = is_placed ? events->thread : 0;
        write_event(events, goroutine->stream, EVENT_GOROUTINE, TEXT(""),
                    (struct trace_fields){.number = goroutine->id, .thread = goroutine->thread});
    }
    return write_event(events, goroutine->stream, kind, name, fields);
}

void go_events_add_note(struct go_events *events, struct traced_goroutine *goroutine,
                        struct text title, struct text text, struct trace_fields fields)
{
    fields.text = events->packer ? string_table_add(&events->chunk.strings, text) : 0;
    go_events_add(events, goroutine, EVENT_NOTE, title, fields);
}

void go_events_end(struct go_events *events, struct traced_goroutine *goroutine)
{
    go_events_add(events, goroutine, EVENT_THREAD_END, TEXT(""), (struct trace_fields){0});
    /* A region that it left open would be taken for the next goroutine's. */
    if (goroutine->stream && !goroutine->regions.count)
        vector_push(&events->free_streams, goroutine->stream);
}

bool go_events_is_full(const struct go_events *events)
{
    return events->count > FULL_EVENTS || events->chunk.strings.arena.reserved > FULL_TEXT;
}

void go_events_flush(struct go_events *events, struct chunk_info info)
{
    struct chunk *chunk = &events->chunk;
    if (!events->count)
        return;
    chunk->kind = CHUNK_OF_EVENTS;
    chunk->info = info;
    vector_push(&chunk->threads, {.name = string_table_intern(&chunk->strings, "goroutines")});
    recording_packer_add(events->packer, chunk);
    vector_each (run, &chunk->traces)
        vector_at(&events->streams, run->stream.id - 1)->run = 0;
    chunk_deinit(chunk);
    map_deinit(&events->types);
    events->count = 0;
}

void go_events_deinit(struct go_events *events)
{
    chunk_deinit(&events->chunk);
    map_deinit(&events->types);
    vector_each (stream, &events->streams)
        free(*stream);
    vector_free(&events->streams);
    vector_free(&events->free_streams);
}
