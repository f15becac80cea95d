#include <inttypes.h>
#include <math.h>

#include "recording/chunk.h"
#include "recording/format.h"
#include "wire/event_kinds.h"

enum {
    MAX_EVENT_FIELDS = 64
};

struct decoder {
    struct chunk *chunk;
    struct cursor body;
    bool knows_kind;
    u32_vector stack_depths;
    u32_vector tag_lengths;
};

static uint64_t number_within(struct cursor *cursor, uint64_t minimum, uint64_t maximum)
{
    uint64_t value = cursor_varint(cursor);
    if (value >= minimum && value <= maximum)
        return value;
    cursor_fail(cursor);
    return 0;
}

static uint32_t read_u32(struct cursor *cursor)
{
    return (uint32_t)number_within(cursor, 0, UINT32_MAX);
}

static int64_t read_time(struct cursor *cursor)
{
    return (int64_t)number_within(cursor, 0, INT64_MAX / 2);
}

static uint32_t required_id(struct cursor *cursor, size_t table_size)
{
    return (uint32_t)number_within(cursor, 1, table_size);
}

static uint32_t optional_id(struct cursor *cursor, size_t table_size)
{
    return (uint32_t)number_within(cursor, 0, table_size);
}

static string_id read_string(struct decoder *decoder)
{
    return optional_id(&decoder->body, decoder->chunk->strings.strings.count);
}

static void decode_string(struct decoder *decoder)
{
    string_table_append(&decoder->chunk->strings, cursor_text(decoder->body));
}

static void decode_info(struct decoder *decoder)
{
    struct chunk_info *info = &decoder->chunk->info;
    info->wall_start_ns = read_time(&decoder->body);
    info->begin_ns = read_time(&decoder->body);
    info->end_ns = read_time(&decoder->body);
    info->command = read_string(decoder);
    info->producer = read_string(decoder);
}

static void decode_module(struct decoder *decoder)
{
    struct chunk_module *module = vector_extend(&decoder->chunk->modules, 1);
    module->path = read_string(decoder);
    module->build_id = read_string(decoder);
    module->start = cursor_varint(&decoder->body);
    module->end = cursor_varint(&decoder->body);
    module->file_offset = cursor_varint(&decoder->body);
}

static void decode_function(struct decoder *decoder)
{
    struct chunk_function *function = vector_extend(&decoder->chunk->functions, 1);
    function->symbol = read_string(decoder);
    function->file = read_string(decoder);
    function->start_line = read_u32(&decoder->body);
}

static void decode_location(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    struct chunk_location *location = vector_extend(&chunk->locations, 1);
    location->module = optional_id(body, chunk->modules.count);
    location->address = cursor_varint(body);
    location->first_line = (uint32_t)chunk->lines.count;
    location->line_count = (uint32_t)number_within(body, 1, CHUNK_MAX_INLINE_DEPTH);
    for (uint32_t i = 0; i < location->line_count && !body->failed; i++) {
        struct chunk_line *line = vector_extend(&chunk->lines, 1);
        line->function = required_id(body, chunk->functions.count);
        line->line = read_u32(body);
    }
}

static void decode_stacks(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    for (uint64_t left = cursor_varint(body); left && !body->failed; left--) {
        uint32_t distance = optional_id(body, chunk->stacks.count);
        uint32_t caller = distance ? (uint32_t)chunk->stacks.count + 1 - distance : 0;
        uint32_t depth = caller ? decoder->stack_depths.items[caller - 1] + 1 : 1;
        vector_push(&chunk->stacks,
                    {.caller = caller, .location = required_id(body, chunk->locations.count)});
        vector_push(&decoder->stack_depths, depth);
        if (depth > CHUNK_MAX_STACK_DEPTH)
            cursor_fail(body);
    }
}

static void decode_thread(struct decoder *decoder)
{
    struct chunk_thread *thread = vector_extend(&decoder->chunk->threads, 1);
    thread->pid = read_u32(&decoder->body);
    thread->tid = read_u32(&decoder->body);
    thread->name = read_string(decoder);
    thread->process_name = read_string(decoder);
    thread->executable = optional_id(&decoder->body, decoder->chunk->modules.count);
}

/* Walks the events of a stream's record, which all start alike. */
struct event_reader {
    struct cursor events;
    uint64_t left;
    uint64_t unknown_fields;
    int64_t time_ns;
    bool started;
};

static struct event_reader read_stream_header(struct cursor *body, struct chunk_stream *stream,
                                              unsigned known_fields)
{
    struct event_reader reader = {0};
    stream->id = cursor_varint(body);
    stream->first_sequence = number_within(body, 0, INT64_MAX);
    reader.left = cursor_varint(body);
    reader.unknown_fields = number_within(body, known_fields, MAX_EVENT_FIELDS) - known_fields;
    return reader;
}

/* Moves to the next event and reads its time. A fault shows as a failure of `body`. */
static bool next_event(struct event_reader *reader, struct cursor *body)
{
    if (body->failed)
        return false;
    for (uint64_t i = 0; reader->started && i < reader->unknown_fields; i++)
        cursor_varint(&reader->events);
    reader->started = true;
    if (reader->events.failed)
        cursor_fail(body);
    if (body->failed || !reader->left--)
        return false;
    if (__builtin_add_overflow(reader->time_ns, cursor_zigzag(&reader->events), &reader->time_ns))
        cursor_fail(&reader->events);
    return true;
}

static void decode_tags(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    for (uint64_t left = cursor_varint(body); left && !body->failed; left--) {
        struct chunk_tag tag = {.previous = optional_id(body, chunk->tags.count)};
        tag.key = required_id(body, chunk->strings.strings.count);
        tag.text = read_string(decoder);
        tag.unit = read_string(decoder);
        tag.number = cursor_zigzag(body);
        uint32_t length = tag.previous ? decoder->tag_lengths.items[tag.previous - 1] + 1 : 1;
        vector_push(&chunk->tags, tag);
        vector_push(&decoder->tag_lengths, length);
        if (length > CHUNK_MAX_TAGS)
            cursor_fail(body);
    }
}

static void read_word(struct cursor *body, char word[SAMPLE_TYPE_SIZE])
{
    struct cursor bytes = cursor_sized(body);
    size_t length = cursor_left(&bytes);
    cursor_copy(&bytes, word, LESSER(length, SAMPLE_TYPE_SIZE - 1));
    if (!length || strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_") != length)
        cursor_fail(body);
}

/* With no name, the type is in the record. */
static void decode_samples_of(struct decoder *decoder, struct sample_type type)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    struct chunk_samples head = {.type = type};
    struct event_reader reader = read_stream_header(body, &head.stream, SAMPLE_FIELDS);
    bool has_lengths = !*type.name && reader.unknown_fields > 1;
    bool has_tags = has_lengths || (chunk->tags.count && reader.unknown_fields);
    reader.unknown_fields -= (uint64_t)has_tags + has_lengths;
    head.period = (int64_t)number_within(body, 1, INT32_MAX);
    head.sampler = read_string(decoder);
    if (!*type.name) {
        read_word(body, head.type.name);
        read_word(body, head.type.unit);
    }
    if (chunk_find_samples(chunk, head.type.name) || chunk->sampled.count == MAX_SAMPLE_STREAMS)
        cursor_fail(body);
    vector_push(&chunk->sampled, head);
    reader.events = cursor_sized(body);
    while (next_event(&reader, body)) {
        struct chunk_sample *sample = vector_extend(&vector_last(&chunk->sampled).samples, 1);
        sample->time_ns = reader.time_ns;
        sample->thread = required_id(&reader.events, chunk->threads.count);
        sample->stack = required_id(&reader.events, chunk->stacks.count);
        sample->weight =
            number_within(&reader.events, 0, (uint64_t)(INT64_MAX / GREATER(head.period, 1)));
        sample->labels = optional_id(&reader.events, chunk->labels.count);
        sample->tags = has_tags ? optional_id(&reader.events, chunk->tags.count) : 0;
        /* No interval begins before the recording. */
        uint64_t longest = (uint64_t)GREATER(sample->time_ns, 0);
        sample->length_ns = has_lengths ? (int64_t)number_within(&reader.events, 0, longest) : 0;
    }
}

static void decode_cpu_samples(struct decoder *decoder)
{
    decode_samples_of(decoder, CPU_SAMPLE_TYPE);
}

static void decode_samples(struct decoder *decoder)
{
    decode_samples_of(decoder, (struct sample_type){0});
}

static void decode_heap_events(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    if (chunk->heap.period)
        cursor_fail(body);
    struct event_reader reader = read_stream_header(body, &chunk->heap.stream, HEAP_EVENT_FIELDS);
    bool has_groups = reader.unknown_fields >= HEAP_GROUP_FIELDS;
    reader.unknown_fields -= has_groups ? HEAP_GROUP_FIELDS : 0;
    chunk->heap.period = number_within(body, 1, INT64_MAX);
    reader.events = cursor_sized(body);
    while (next_event(&reader, body)) {
        struct chunk_heap_event *event = vector_extend(&chunk->heap.events, 1);
        event->time_ns = reader.time_ns;
        event->kind = read_u32(&reader.events);
        event->amount = number_within(&reader.events, 0, INT64_MAX);
        uint64_t least_id = heap_kind_has_block(event->kind);
        event->thread = (uint32_t)number_within(
            &reader.events, least_id || heap_kind_is_of_process(event->kind), chunk->threads.count);
        event->stack = (uint32_t)number_within(&reader.events, least_id, chunk->stacks.count);
        event->labels = optional_id(&reader.events, chunk->labels.count);
        event->objects = has_groups ? cursor_zigzag(&reader.events) : 0;
        event->bytes = has_groups ? cursor_zigzag(&reader.events) : 0;
    }
}

static void decode_labels(struct decoder *decoder)
{
    struct chunk_labels *labels = vector_extend(&decoder->chunk->labels, 1);
    labels->span = read_string(decoder);
    labels->span_path = read_string(decoder);
    labels->request = number_within(&decoder->body, 0, INT64_MAX);
}

static void decode_event_types(struct decoder *decoder)
{
    struct cursor *body = &decoder->body;
    for (uint64_t left = cursor_varint(body); left && !body->failed; left--) {
        struct chunk_event_type *type = vector_extend(&decoder->chunk->event_types, 1);
        type->kind = read_u32(body);
        type->name = read_string(decoder);
        type->fields = read_u32(body);
    }
}

static void decode_trace(struct decoder *decoder)
{
    struct cursor *body = &decoder->body;
    struct chunk_trace trace = {.stream.id = number_within(body, 1, MAX_EVENT_STREAM)};
    trace.stream.first_sequence = number_within(body, 0, INT64_MAX);
    trace.count = number_within(body, 1, cursor_left(body));
    trace.thread = required_id(body, decoder->chunk->threads.count);
    trace.last_mark = number_within(body, 0, INT64_MAX);
    trace.start.mark = number_within(body, 0, INT64_MAX);
    trace.start.open_calls = cursor_varint(body);
    trace.start.goroutine = cursor_varint(body);
    buffer_add_text(&trace.types, cursor_text(cursor_sized(body)));
    buffer_add_text(&trace.times, cursor_text(cursor_sized(body)));
    buffer_add_text(&trace.fields, cursor_text(cursor_sized(body)));
    vector_push(&decoder->chunk->traces, trace);
}

static void decode_unhooked(struct decoder *decoder)
{
    struct chunk_unhooked *entry = vector_extend(&decoder->chunk->unhooked, 1);
    entry->function = read_string(decoder);
    entry->module = read_string(decoder);
    entry->reason = read_string(decoder);
}

static void decode_metrics(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct cursor *body = &decoder->body;
    struct chunk_metrics *metrics = vector_extend(&chunk->metrics, 1);
    metrics->pid = read_u32(body);
    metrics->process_name = read_string(decoder);
    metrics->time_ns = read_time(body);
    metrics->period_ns = read_time(body);
    metrics->first_point = (uint32_t)chunk->points.count;
    metrics->point_count = read_u32(body);
    for (uint32_t i = 0; i < metrics->point_count && !body->failed; i++) {
        struct chunk_point *point = vector_extend(&chunk->points, 1);
        point->name = read_string(decoder);
        cursor_copy(body, &point->value, sizeof point->value);
        if (!isfinite(point->value))
            cursor_fail(body);
    }
}

static void decode_collection(struct decoder *decoder)
{
    struct cursor *body = &decoder->body;
    struct chunk_collection *cycle = vector_extend(&decoder->chunk->collections, 1);
    cycle->pid = read_u32(body);
    cycle->number = read_u32(body);
    cycle->end_ns = read_time(body);
    cycle->first_pause_ns = read_time(body);
    cycle->marking_ns = read_time(body);
    cycle->last_pause_ns = read_time(body);
}

static void decode_process(struct decoder *decoder)
{
    struct cursor *body = &decoder->body;
    struct chunk_process *process = vector_extend(&decoder->chunk->processes, 1);
    process->pid = read_u32(body);
    process->inner_pid = read_u32(body);
    process->parent = read_u32(body);
    process->name = read_string(decoder);
    process->command = read_string(decoder);
    process->begin_ns = read_time(body);
    process->end_ns = read_time(body);
    process->cpu_ns = read_time(body);
    process->flags = read_u32(body);
    process->status = (uint16_t)number_within(body, 0, UINT16_MAX);
    if (process->end_ns < process->begin_ns)
        cursor_fail(body);
}

static void decode_piece(struct decoder *decoder)
{
    decoder->chunk->begins_piece = true;
}

static void decode_gap(struct decoder *decoder)
{
    struct cursor *body = &decoder->body;
    struct chunk_gap *gap = &decoder->chunk->gap;
    gap->chunks = number_within(body, 1, UINT32_MAX);
    gap->begin_ns = read_time(body);
    gap->end_ns = read_time(body);
    gap->cpu_samples = cursor_varint(body);
    gap->heap_samples = cursor_varint(body);
    gap->events = cursor_varint(body);
    gap->error_number = (int)number_within(body, 0, INT32_MAX);
}

static void decode_notice(struct decoder *decoder)
{
    string_id notice = read_string(decoder);
    vector_push(&decoder->chunk->notices, notice);
    if (notice && cursor_left(&decoder->body))
        map_insert(&decoder->chunk->notice_scopes, notice)->number = cursor_varint(&decoder->body);
}

static void decode_kind(struct decoder *decoder)
{
    decoder->chunk->kind = read_u32(&decoder->body);
    decoder->knows_kind = true;
}

static void decode_outline(struct decoder *decoder)
{
    struct chunk *chunk = decoder->chunk;
    struct chunk_outline *outline = &chunk->outline;
    struct cursor *body = &decoder->body;
    outline->is_present = true;
    if (__builtin_sub_overflow(chunk->info.begin_ns, cursor_varint(body), &outline->first_ns) ||
        __builtin_add_overflow(chunk->info.end_ns, cursor_varint(body), &outline->last_ns))
        cursor_fail(body);
    outline->module_count = cursor_varint(body);
    outline->heap_kinds = cursor_varint(body);
    for (uint64_t left = cursor_varint(body); left && !body->failed; left--) {
        struct program_blocks *program = vector_extend(&outline->programs, 1);
        program->executable = required_id(body, chunk->modules.count);
        program->blocks = read_u32(body);
    }
}

static void decode_end(struct decoder *decoder)
{
    decoder->chunk->is_last = true;
}

static void (*const decoders[])(struct decoder *) = {
    [RECORD_STRING] = decode_string,
    [RECORD_INFO] = decode_info,
    [RECORD_MODULE] = decode_module,
    [RECORD_FUNCTION] = decode_function,
    [RECORD_LOCATION] = decode_location,
    [RECORD_STACKS] = decode_stacks,
    [RECORD_THREAD] = decode_thread,
    [RECORD_NOTICE] = decode_notice,
    [RECORD_END] = decode_end,
    [RECORD_LABELS] = decode_labels,
    [RECORD_EVENT_TYPES] = decode_event_types,
    [RECORD_UNHOOKED] = decode_unhooked,
    [RECORD_PIECE] = decode_piece,
    [RECORD_GAP] = decode_gap,
    [RECORD_METRICS] = decode_metrics,
    [RECORD_TRACE] = decode_trace,
    [RECORD_CPU_SAMPLES] = decode_cpu_samples,
    [RECORD_SAMPLES] = decode_samples,
    [RECORD_TAGS] = decode_tags,
    [RECORD_KIND] = decode_kind,
    [RECORD_OUTLINE] = decode_outline,
    [RECORD_COLLECTION] = decode_collection,
    [RECORD_PROCESS] = decode_process,
    [RECORD_HEAP_EVENTS] = decode_heap_events,
};

struct error *chunk_decode(struct cursor payload, struct chunk *chunk)
{
    struct decoder decoder = {.chunk = chunk};
    struct error *error = NULL;
    while (cursor_left(&payload) && !error) {
        uint64_t kind = cursor_varint(&payload);
        decoder.body = cursor_sized(&payload);
        if (kind < COUNT_OF(decoders) && decoders[kind])
            decoders[kind](&decoder);
        if (decoder.body.failed)
            error = error_new("a record of kind %" PRIu64 " is malformed", kind);
    }
    /* Release 1.0.0 stated no kind, and wrote no chunk of events without a trace. */
    if (!decoder.knows_kind)
        chunk->kind = chunk->traces.count ? CHUNK_OF_EVENTS : CHUNK_OF_SAMPLES;
    vector_free(&decoder.stack_depths);
    vector_free(&decoder.tag_lengths);
    return error;
}
