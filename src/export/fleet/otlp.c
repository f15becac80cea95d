#include "export/fleet/otlp.h"

#include <dwell.h>
#include <endian.h>

#include "base/gzip.h"
#include "base/protobuf.h"
#include "export/fleet/otlp_conventions.h"
#include "timeline/request_split.h"

/* Of opentelemetry/proto/trace/v1/trace.proto. */
enum {
    EXPORT_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPAN = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    SPAN_TRACE_ID = 1,
    SPAN_ID = 2,
    SPAN_PARENT_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START = 7,
    SPAN_END = 8,
    SPAN_ATTRIBUTE = 9,
    SPAN_DROPPED_ATTRIBUTES = 10,
    SPAN_STATUS = 15,
    STATUS_CODE = 3,
    STATUS_ERROR = 2,
};

enum {
    FULL_BATCH_BYTES = 1 << 20,
    MAX_HELD_BYTES = 64 << 20,
};

struct sent_span {
    uint64_t trace[2];
    uint64_t id;
    uint64_t parent; /* or 0 */
    struct buffer attributes;
    struct string_table keys;
    uint64_t dropped_attributes;
    /* For one that is in no request: its thread's others that are open. */
    struct sent_span *outer;
    struct sent_span *inner;
};

/* A request's own span, which waits for the samples of its time. */
struct held_request {
    struct buffer message; /* more attributes can be appended */
    struct interval interval;
    tenure_vector tenures;
};

static void make_trace(uint64_t trace[2], uint64_t seed)
{
    trace[0] = hash_u64(seed) | 1;
    trace[1] = seed;
}

/* By the id's last eight bytes, as Go's SDK does, so that services agree on a trace. */
static bool is_sampled(const struct otlp_writer *writer, const uint64_t trace[2])
{
    return (double)(be64toh(trace[1]) >> 11) < writer->settings.sampled_share * 0x1p53;
}

/* Keys must differ, so a title that comes again is numbered. */
static void add_note(const struct otlp_writer *writer, struct sent_span *span, struct text title,
                     struct text text)
{
    size_t known = string_table_size(&span->keys);
    if (known > (size_t)writer->settings.most_attributes) {
        span->dropped_attributes++;
        return;
    }
    AUTO_BUFFER struct buffer key = {0};
    buffer_add_text(&key, title.length ? title : TEXT("note"));
    if (HAS_PREFIX(buffer_string(&key), "dwell.", "process.pid", "thread.id"))
        buffer_add_string(&key, ".note");
    for (size_t stem = key.count, number = 2;
         string_table_add(&span->keys, buffer_text(&key)) < known; number++) {
        key.count = stem;
        buffer_printf(&key, ".%zu", number);
    }
    otlp_add_text_attribute(&span->attributes, SPAN_ATTRIBUTE, buffer_text(&key),
                            text_head(text, (size_t)writer->settings.longest_value));
}

void otlp_writer_flush(struct otlp_writer *writer)
{
    if (!writer->batch_count || writer->error)
        return;
    AUTO_BUFFER struct buffer inner = {0};
    AUTO_BUFFER struct buffer outer = {0};
    protobuf_add_bytes(&outer, SCOPE_NAME, TEXT("dwell"));
    protobuf_add_bytes(&outer, SCOPE_VERSION, TEXT(DWELL_VERSION));
    protobuf_add_nested(&inner, SCOPE_SPANS_SCOPE, &outer);
    buffer_add_text(&inner, buffer_text(&writer->batch));
    protobuf_add_bytes(&outer, RESOURCE_SPANS_RESOURCE,
                       buffer_text(&writer->destination->identity));
    protobuf_add_nested(&outer, RESOURCE_SPANS_SCOPE_SPANS, &inner);
    struct upload upload = {.query = NULL,
                            .content_type = copy_string("application/x-protobuf"),
                            .is_gzipped = writer->settings.compresses,
                            .items = writer->batch_count};
    protobuf_add_nested(upload.is_gzipped ? &inner : &upload.body, EXPORT_RESOURCE_SPANS, &outer);
    if (upload.is_gzipped)
        gzip_compress(buffer_text(&inner), &upload.body);
    writer->batch.count = writer->batch_count = 0;
    writer->error = writer->sink.take(writer->sink.context, &upload);
}

static void sent_span_deinit(struct sent_span *span)
{
    buffer_deinit(&span->attributes);
    string_table_deinit(&span->keys);
}

static void add_id(struct buffer *out, unsigned field, const uint64_t *words, size_t count)
{
    protobuf_add_bytes(out, field, (struct text){(const char *)words, count * sizeof *words});
}

static void encode_span(const struct otlp_writer *writer, struct sent_span *span,
                        const struct convention *convention, struct interval interval,
                        struct buffer *message)
{
    add_id(message, SPAN_TRACE_ID, span->trace, 2);
    add_id(message, SPAN_ID, &span->id, 1);
    if (span->parent)
        add_id(message, SPAN_PARENT_ID, &span->parent, 1);
    otlp_add_string(message, SPAN_NAME,
                    convention->name.length ? convention->name : TEXT("(unnamed)"));
    protobuf_add_number(message, SPAN_KIND, convention->kind);
    uint64_t start_ns = (uint64_t)writer->wall_start_ns;
    protobuf_add_fixed64(message, SPAN_START, start_ns + (uint64_t)interval.begin_ns);
    protobuf_add_fixed64(message, SPAN_END, start_ns + (uint64_t)interval.end_ns);
    buffer_add_text(message, buffer_text(&span->attributes));
    for (size_t i = 0; i < convention->attribute_count; i++) {
        const struct conventional_attribute *attribute = &convention->attributes[i];
        size_t known = string_table_size(&span->keys);
        /* A note of that title is the program's own word on it. */
        if (string_table_intern(&span->keys, attribute->key) < known)
            continue;
        if (attribute->text.length)
            otlp_add_text_attribute(
                message, SPAN_ATTRIBUTE, text_of(attribute->key),
                text_head(attribute->text, (size_t)writer->settings.longest_value));
        else
            otlp_add_number_attribute(message, SPAN_ATTRIBUTE, attribute->key, attribute->number);
    }
    protobuf_add_number(message, SPAN_DROPPED_ATTRIBUTES,
                        LESSER(span->dropped_attributes, UINT32_MAX));
    if (convention->has_failed) {
        AUTO_BUFFER struct buffer status = {0};
        protobuf_add_number(&status, STATUS_CODE, STATUS_ERROR);
        protobuf_add_nested(message, SPAN_STATUS, &status);
    }
}

static void add_to_batch(struct otlp_writer *writer, struct buffer *message)
{
    protobuf_add_nested(&writer->batch, SCOPE_SPANS_SPAN, message);
    if (++writer->batch_count >= (uint64_t)writer->settings.batch_spans ||
        writer->batch.count >= FULL_BATCH_BYTES)
        otlp_writer_flush(writer);
}

static void add_span(struct otlp_writer *writer, struct sent_span *span,
                     struct convention convention, struct interval interval)
{
    AUTO_BUFFER struct buffer message = {0};
    encode_span(writer, span, &convention, interval, &message);
    add_to_batch(writer, &message);
}

static void add_times(struct held_request *request, const struct activity *activity)
{
    struct interval interval = request->interval;
    CLEANUP(request_split_deinit) struct request_split split;
    request_split_init(
        &split, activity,
        &(struct recorded_request){.begin_ns = interval.begin_ns,
                                   .duration_ns = interval.end_ns - interval.begin_ns},
        &request->tenures);
    if (!split.is_known)
        return;
    uint64_t by_kind[WAIT_KINDS] = {0}, waited_ns = 0;
    vector_each (row, &split.waits.all) {
        by_kind[row->kind] += (uint64_t)row->ns;
        waited_ns += (uint64_t)row->ns;
    }
    struct buffer *out = &request->message;
    otlp_add_number_attribute(out, SPAN_ATTRIBUTE, "dwell.cpu_ns", (uint64_t)split.cpu_ns);
    otlp_add_number_attribute(out, SPAN_ATTRIBUTE, "dwell.wait_ns", waited_ns);
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++) {
        if (!by_kind[kind])
            continue;
        AUTO_FREE char *key = format_string("dwell.wait.%s_ns", wait_kind_names[kind]);
        otlp_add_number_attribute(out, SPAN_ATTRIBUTE, key, by_kind[kind]);
    }
}

static size_t held_size(const struct held_request *request)
{
    return sizeof *request + request->message.capacity +
           request->tenures.capacity * sizeof(struct tenure);
}

int64_t otlp_writer_earliest_held(const struct otlp_writer *writer, int64_t ended_by_ns)
{
    int64_t earliest_ns = INT64_MAX;
    vector_each (request, &writer->held)
        if (request->interval.end_ns <= ended_by_ns)
            earliest_ns = LESSER(earliest_ns, request->interval.begin_ns);
    return earliest_ns;
}

void otlp_writer_release(struct otlp_writer *writer, const struct activity *activity,
                         struct interval known)
{
    size_t kept = 0;
    vector_each (request, &writer->held) {
        if (request->interval.end_ns > known.end_ns) {
            writer->held.items[kept++] = *request;
            continue;
        }
        writer->held_size -= held_size(request);
        if (activity && request->interval.begin_ns >= known.begin_ns)
            add_times(request, activity);
        add_to_batch(writer, &request->message);
        buffer_deinit(&request->message);
        vector_free(&request->tenures);
    }
    writer->held.count = kept;
}

/* The same recording always gives the same ids. */
static uint64_t make_id(uint64_t within, uint64_t number)
{
    return hash_pair(within, number) ?: 1;
}

static void describe_thread(struct sent_span *span, uint32_t pid, uint32_t tid)
{
    otlp_add_number_attribute(&span->attributes, SPAN_ATTRIBUTE, "process.pid", pid);
    otlp_add_number_attribute(&span->attributes, SPAN_ATTRIBUTE, "thread.id", tid);
}

static void add_notes(const struct otlp_writer *writer, struct sent_span *span,
                      const dwell_timed_note *const *notes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_note(writer, span, text_of(notes[i]->title), text_of(notes[i]->text));
}

static void add_spans_of(struct otlp_writer *writer, const struct recorded_request *request,
                         const dwell_timings *timings, const struct sent_span *root)
{
    CLEANUP(map_deinit) struct map latest = {0}; /* the id at each part and depth */
    for (size_t i = 0; i < timings->span_count; i++) {
        const dwell_timed_span *timed = timings->spans[i];
        const struct map_entry *outer =
            map_find(&latest, map_key_pair(timed->part, timed->depth - 1));
        CLEANUP(sent_span_deinit)
        struct sent_span span = {.trace = {root->trace[0], root->trace[1]},
                                 .id = make_id(root->id, i),
                                 .parent = outer ? outer->number : root->id};
        map_insert(&latest, map_key_pair(timed->part, timed->depth))->number = span.id;
        add_notes(writer, &span, timed->notes, timed->note_count);
        add_span(
            writer, &span,
            convention_for_span(timed->name, (struct note_list){timed->notes, timed->note_count}),
            (struct interval){request->begin_ns + timed->start_ns,
                              request->begin_ns + timed->end_ns});
    }
}

static void hold_request(struct otlp_writer *writer, const struct recorded_request *request,
                         struct sent_span *root, struct note_list notes)
{
    struct held_request held = {
        .interval = {request->begin_ns, request->begin_ns + request->duration_ns}};
    struct convention convention = convention_for_request(request->name, notes);
    encode_span(writer, root, &convention, held.interval, &held.message);
    vector_append(&held.tenures, request->tenures.items, request->tenures.count);
    vector_push(&writer->held, held);
    writer->held_size += held_size(&held);
    if (writer->activity || writer->held_size > MAX_HELD_BYTES)
        otlp_writer_release(writer, writer->activity, ALL_TIME);
}

static bool add_request(void *context, const struct recorded_request *request)
{
    struct otlp_writer *writer = context;
    uint64_t seed = make_id(make_id((uint64_t)writer->wall_start_ns, request->pid), request->id);
    AUTO_FREE dwell_timings *timings = recorded_request_timings(request);
    struct note_list notes = {timings->notes, timings->note_count};
    CLEANUP(sent_span_deinit)
    struct sent_span root = {.id = make_id(seed, 0), .dropped_attributes = timings->dropped_notes};
    struct caller_context caller;
    if (caller_context_find(notes, &caller)) {
        memcpy(root.trace, caller.trace, sizeof root.trace);
        root.parent = caller.span;
    } else {
        make_trace(root.trace, seed);
    }
    if (root.parent && writer->settings.follows_caller ? !caller.is_sampled
                                                       : !is_sampled(writer, root.trace))
        return true;
    if (!request->is_finished) {
        writer->unfinished++;
        return true;
    }
    describe_thread(&root, request->pid, request->tid);
    otlp_add_number_attribute(&root.attributes, SPAN_ATTRIBUTE, "dwell.request.id", request->id);
    if (request->may_lack_spans || timings->dropped_spans)
        otlp_add_text_attribute(&root.attributes, SPAN_ATTRIBUTE, TEXT("dwell.warning"),
                                TEXT("events were lost, so spans may be missing"));
    add_notes(writer, &root, timings->notes, timings->note_count);
    add_spans_of(writer, request, timings, &root);
    hold_request(writer, request, &root, notes);
    return !writer->error;
}

static void open_loose_span(struct otlp_writer *writer, const struct trace_span *opened)
{
    const struct trace_thread *thread = opened->thread;
    struct map_entry *innermost = map_insert(&writer->innermost, thread->index);
    struct sent_span *outer = innermost->pointer;
    struct sent_span *span = innermost->pointer = must_calloc(1, sizeof *span);
    span->id = make_id(make_id((uint64_t)writer->wall_start_ns + (uint64_t)opened->begin_ns,
                               map_key_pair(thread->pid, thread->tid)),
                       opened->sequence);
    if (outer)
        memcpy(span->trace, outer->trace, sizeof span->trace);
    else
        make_trace(span->trace, hash_u64(span->id));
    span->parent = outer ? outer->id : 0;
    span->outer = outer;
    if (outer)
        outer->inner = span;
    else
        describe_thread(span, thread->pid, thread->tid);
    map_insert(&writer->loose_spans, (uintptr_t)opened)->pointer = span;
}

static void close_span(void *context, const struct trace_span *closed)
{
    struct otlp_writer *writer = context;
    writer->request_visitor.on_span(&writer->requests, closed);
    AUTO_FREE struct sent_span *span = map_pointer(&writer->loose_spans, (uintptr_t)closed);
    if (!span)
        return;
    map_remove(&writer->loose_spans, (uintptr_t)closed);
    if (span->outer)
        span->outer->inner = span->inner;
    if (span->inner)
        span->inner->outer = span->outer;
    else
        map_insert(&writer->innermost, closed->thread->index)->pointer = span->outer;
    if (is_sampled(writer, span->trace) && closed->ending == SPAN_ENDED)
        add_span(writer, span,
                 (struct convention){.name = closed->name->text, .kind = SPAN_KIND_INTERNAL},
                 (struct interval){closed->begin_ns, closed->end_ns});
    else
        writer->unfinished += is_sampled(writer, span->trace);
    sent_span_deinit(span);
}

static bool take_event(void *context, const struct trace_event *event)
{
    struct otlp_writer *writer = context;
    writer->thread_count = GREATER(writer->thread_count, event->thread->index + 1);
    if (trace_event_opens_span(event) && !event->span->request)
        open_loose_span(writer, event->span);
    struct sent_span *noted = event->kind == EVENT_NOTE
                                  ? map_pointer(&writer->loose_spans, (uintptr_t)event->span)
                                  : NULL;
    if (noted)
        add_note(writer, noted, event->name->text, event->text);
    return writer->request_visitor.on_event(&writer->requests, event) && !writer->error;
}

static void take_chunk(void *context, const struct chunk *chunk)
{
    ((struct otlp_writer *)context)->wall_start_ns = chunk->info.wall_start_ns;
}

struct trace_visitor otlp_writer_visitor(struct otlp_writer *writer)
{
    writer->thread_count = 0;
    writer->requests = (struct request_reader){add_request, writer};
    writer->request_visitor = request_reader_visitor(&writer->requests);
    return (struct trace_visitor){
        .on_event = take_event, .on_span = close_span, .context = writer, .on_chunk = take_chunk};
}

struct error *otlp_writer_finish(struct otlp_writer *writer)
{
    request_reader_finish(&writer->requests);
    otlp_writer_flush(writer);
    map_each (entry, &writer->loose_spans) {
        sent_span_deinit(entry->pointer);
        free(entry->pointer);
    }
    map_deinit(&writer->loose_spans);
    map_deinit(&writer->innermost);
    buffer_deinit(&writer->batch);
    if (!writer->held.count)
        vector_free(&writer->held);
    return TAKE(writer->error);
}
