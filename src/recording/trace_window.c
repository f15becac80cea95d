/* Holds the next few chunks' events, by stream, and decodes them one at a time. */
#include <inttypes.h>

#include "recording/caller_stacks.h"
#include "recording/trace_reader.h"

/* Differences between two times then fit in 64 bits. */
#define MAX_TIME (INT64_MAX / 2)

struct event_type {
    uint32_t kind;
    uint32_t fields;
    struct trace_name *name;
};

/* What the runs of one chunk share. */
struct trace_tables {
    size_t references;
    size_t size;
    struct string_table strings;
    VECTOR(struct event_type) types;
    struct caller_stacks callers;
};

struct trace_run {
    struct trace_run *next;
    struct trace_tables *tables;
    struct chunk_trace stored;
    bool follows_gap;
    uint64_t unwritten;
    uint64_t decoded;
    struct trace_base base;
    struct cursor types;
    struct cursor times;
    struct cursor fields;
};

static struct trace_name *create_name(struct text text)
{
    struct trace_name *name = must_malloc(sizeof *name + text.length + 1);
    *name = (struct trace_name){
        .references = 1, .text = {memcpy(name + 1, text.start, text.length + 1), text.length}};
    return name;
}

/* Takes the chunk's strings. */
static struct trace_tables *create_tables(struct trace_reader *reader, struct chunk *chunk)
{
    struct trace_tables *tables = must_calloc(1, sizeof *tables);
    AUTO_FREE struct trace_name **names =
        must_calloc(string_table_size(&chunk->strings), sizeof *names);
    vector_each (type, &chunk->event_types) {
        struct trace_name **name = &names[type->name];
        *name = *name ? trace_name_retain(*name)
                      : create_name(string_table_text(&chunk->strings, type->name));
        vector_push(&tables->types, {.kind = type->kind, .fields = type->fields, .name = *name});
    }
    tables->references = 1;
    tables->strings = chunk->strings;
    chunk->strings = (struct string_table){0};
    tables->size = 2 * tables->strings.arena.reserved +
                   tables->types.count * (sizeof(struct event_type) + sizeof(struct trace_name));
    tables->size += caller_stacks_init(&tables->callers, chunk);
    reader->window_size += tables->size;
    return tables;
}

static void release_tables(struct trace_reader *reader, struct trace_tables *tables)
{
    if (--tables->references)
        return;
    reader->window_size -= tables->size;
    vector_each (type, &tables->types)
        trace_name_release(type->name);
    vector_free(&tables->types);
    caller_stacks_deinit(&tables->callers);
    string_table_deinit(&tables->strings);
    free(tables);
}

static size_t size_of_run(const struct trace_run *run)
{
    return sizeof *run + run->stored.types.capacity + run->stored.times.capacity +
           run->stored.fields.capacity;
}

static void drop_first_run(struct trace_reader *reader, struct trace_stream *stream)
{
    struct trace_run *run = stream->first_run;
    stream->first_run = run->next;
    reader->window_size -= size_of_run(run);
    release_tables(reader, run->tables);
    chunk_trace_deinit(&run->stored);
    free(run);
}

static void rename_to(char **name, const char *text)
{
    if (*name && strcmp(*name, text) == 0)
        return;
    free(*name);
    *name = copy_string(text);
}

static struct trace_stream *stream_for(struct trace_reader *reader, const struct chunk_trace *trace,
                                       const struct trace_tables *tables)
{
    const struct chunk_thread *thread = &reader->chunks.chunk.threads.items[trace->thread - 1];
    struct map_entry *entry = map_insert(&reader->streams_by_id, trace->stream.id);
    struct trace_stream *stream = entry->pointer;
    if (!stream) {
        stream = entry->pointer = must_calloc(1, sizeof *stream);
        stream->thread = (struct trace_thread){
            .index = reader->streams.count, .pid = thread->pid, .tid = thread->tid};
        stream->id = trace->stream.id;
        stream->next = (struct trace_event){.thread = &stream->thread, .text = TEXT("")};
        vector_push(&reader->streams, stream);
    }
    rename_to(&stream->thread.name, string_table_get(&tables->strings, thread->name));
    rename_to(&stream->thread.process_name,
              string_table_get(&tables->strings, thread->process_name));
    return stream;
}

static struct cursor cursor_over_column(const struct buffer *column)
{
    return cursor_over(column->items, column->count);
}

static void add_run(struct trace_reader *reader, struct chunk_trace *trace,
                    struct trace_tables *tables)
{
    struct trace_stream *stream = stream_for(reader, trace, tables);
    uint64_t first = trace->stream.first_sequence;
    if (first < stream->loaded_sequence) {
        trace_fault(reader, "a duplicate: thread %u has seq %" PRIu64 " again", stream->thread.tid,
                    first);
        return;
    }
    if (first > stream->loaded_sequence && !reader->chunks.lacks_earlier_pieces)
        trace_fault(reader, "a gap: thread %u lacks seq %" PRIu64 " to %" PRIu64,
                    stream->thread.tid, stream->loaded_sequence, first - 1);
    bool spans_gap =
        stream->loaded_sequence && stream->loaded_gap_count != reader->chunks.gap_count;
    stream->loaded_gap_count = reader->chunks.gap_count;
    struct trace_run *run = must_malloc(sizeof *run);
    *run = (struct trace_run){
        .tables = tables,
        .stored = *trace,
        .follows_gap = first > stream->loaded_sequence,
        .unwritten = spans_gap ? first - stream->loaded_sequence : 0,
        .types = cursor_over_column(&trace->types),
        .times = cursor_over_column(&trace->times),
        .fields = cursor_over_column(&trace->fields),
    };
    stream->loaded_sequence = first + trace->count;
    stream->loaded_mark = GREATER(stream->loaded_mark, trace->last_mark);
    *trace = (struct chunk_trace){0};
    tables->references++;
    reader->window_size += size_of_run(run);
    *(stream->first_run ? &stream->last_run->next : &stream->first_run) = run;
    stream->last_run = run;
    if (!stream->has_next && trace_window_advance(reader, stream))
        vector_push(&reader->woken, stream);
}

static void take_chunk(struct trace_reader *reader)
{
    struct chunk *chunk = &reader->chunks.chunk;
    reader->recording_id = reader->chunks.recording_id;
    trace_count_lost(reader, chunk->gap.events);
    notice_set_add_chunk(&reader->findings->notices, chunk);
    if (reader->visitor.on_chunk)
        reader->visitor.on_chunk(reader->visitor.context, chunk);
    if (!chunk->traces.count)
        return;
    struct trace_tables *tables = create_tables(reader, chunk);
    vector_each (trace, &chunk->traces)
        add_run(reader, trace, tables);
    release_tables(reader, tables);
}

static bool take_from_source(struct trace_reader *reader)
{
    struct chunk *chunk = &reader->chunks.chunk;
    if (reader->visitor.on_idle)
        reader->visitor.on_idle(reader->visitor.context, chunk->info.end_ns);
    chunk_deinit(chunk);
    return reader->source.take(reader->source.context, chunk);
}

bool trace_window_load(struct trace_reader *reader)
{
    if (reader->is_at_end || reader->holds_next_recording)
        return false;
    reader->is_at_end =
        !(reader->source.take ? take_from_source(reader) : recording_reader_next(&reader->chunks));
    if (reader->is_at_end)
        return false;
    if (reader->input)
        input_forget(reader->input, reader->chunks.offset);
    reader->holds_next_recording =
        reader->chunks.chunk_count > 1 && reader->chunks.recording_id != reader->recording_id;
    if (!reader->holds_next_recording)
        take_chunk(reader);
    return !reader->holds_next_recording;
}

bool trace_window_next_recording(struct trace_reader *reader)
{
    if (!reader->holds_next_recording)
        return false;
    reader->holds_next_recording = false;
    map_deinit(&reader->streams_by_id);
    take_chunk(reader);
    return true;
}

/* Visitors get callers as a text, whether the file has them as one or as a stack. */
__attribute__((noinline)) static bool write_callers(struct trace_stream *stream,
                                                    struct trace_tables *tables)
{
    const struct trace_fields *fields = &stream->next.fields;
    struct buffer *text = &stream->callers_text;
    if (!caller_stacks_write(&tables->callers, &tables->strings, fields->stack, fields->depth,
                             text))
        return false;
    stream->next.text = (struct text){.start = buffer_string(text), .length = text->count};
    return true;
}

static bool decode_event(struct trace_stream *stream, struct trace_run *run)
{
    struct trace_event *event = &stream->next;
    const struct trace_tables *tables = run->tables;
    /* All is loaded before anything is stored, as loads may have to wait for stores. */
    struct cursor types = run->types;
    struct cursor times = run->times;
    uint64_t type_index = cursor_varint(&types) - 1;
    uint64_t time = (uint64_t)run->base.time_ns + (uint64_t)cursor_zigzag(&times);
    if (type_index >= tables->types.count || times.failed || time + MAX_TIME > 2 * MAX_TIME)
        return false;
    struct event_type type = tables->types.items[type_index];
    bool had_fields = stream->next_has_fields;
    event->sequence = run->stored.stream.first_sequence + run->decoded++;
    run->types.at = types.at;
    run->times.at = times.at;
    event->kind = type.kind;
    event->time_ns = run->base.time_ns = (int64_t)time;
    event->name = type.name;
    event->span = NULL;
    event->call = NULL;
    if (!type.fields && !had_fields)
        return true;
    stream->next_has_fields = type.fields != 0;
    struct trace_fields *fields = &event->fields;
    trace_decode_fields(&run->fields, stream->id, type.fields, &run->base, fields);
    if (run->fields.failed || fields->text >= string_table_size(&tables->strings) ||
        (fields->order | fields->mark) > INT64_MAX)
        return false;
    event->text = string_table_text(&tables->strings, (string_id)fields->text);
    event->id = fields->mark ? event_id(stream->id, fields->mark) : 0;
    return type.kind != EVENT_CALLERS || !fields->stack || write_callers(stream, run->tables);
}

bool trace_window_advance(struct trace_reader *reader, struct trace_stream *stream)
{
    for (struct trace_run *run; (run = stream->first_run); drop_first_run(reader, stream)) {
        if (run->decoded == run->stored.count)
            continue;
        if (run->follows_gap && !run->decoded) {
            stream->follows_gap = true;
            stream->unwritten = run->unwritten;
            stream->after_gap = run->stored.start;
            stream->passed_mark = GREATER(stream->passed_mark, run->stored.start.mark);
        }
        if (decode_event(stream, run))
            return stream->has_next = true;
        trace_fault(reader, "malformed events: thread %u lacks some up to seq %" PRIu64,
                    stream->thread.tid, run->stored.stream.first_sequence + run->stored.count - 1);
        stream->follows_gap = true;
    }
    return stream->has_next = false;
}

void trace_window_deinit(struct trace_reader *reader)
{
    vector_each (entry, &reader->streams) {
        struct trace_stream *stream = *entry;
        while (stream->first_run)
            drop_first_run(reader, stream);
        trace_name_release(stream->previous.name);
        vector_free(&stream->waiters);
        buffer_deinit(&stream->callers_text);
        free(stream->thread.name);
        free(stream->thread.process_name);
        free(stream);
    }
    vector_free(&reader->streams);
    vector_free(&reader->woken);
    map_deinit(&reader->streams_by_id);
    recording_reader_deinit(&reader->chunks);
}
