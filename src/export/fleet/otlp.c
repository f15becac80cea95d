#include "export/fleet/otlp.h"

#include <dwell.h>

#include "base/gzip.h"
#include "base/protobuf.h"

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
    KIND_INTERNAL = 1,
    KIND_SERVER = 2,
};

enum {
    FULL_BATCH_BYTES = 1 << 20
};

struct sent_span {
    uint64_t trace; /* from which its id is made */
    uint64_t id;
    uint64_t parent; /* or 0 */
    struct buffer attributes;
    struct string_table keys;
    uint64_t dropped_attributes;
    /* For one that is in no request: its thread's others that are open. */
    struct sent_span *outer;
    struct sent_span *inner;
};

static bool is_sampled(const struct otlp_writer *writer, uint64_t trace)
{
    return (double)(trace >> 11) < writer->settings.sampled_share * 0x1p53;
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

static void add_span(struct otlp_writer *writer, const struct sent_span *span, struct text name,
                     int kind, int64_t begin_ns, int64_t end_ns)
{
    AUTO_BUFFER struct buffer message = {0};
    add_id(&message, SPAN_TRACE_ID, (uint64_t[]){hash_u64(span->trace) | 1, span->trace}, 2);
    add_id(&message, SPAN_ID, &span->id, 1);
    if (span->parent)
        add_id(&message, SPAN_PARENT_ID, &span->parent, 1);
    otlp_add_string(&message, SPAN_NAME, name.length ? name : TEXT("(unnamed)"));
    protobuf_add_number(&message, SPAN_KIND, (uint64_t)kind);
    protobuf_add_fixed64(&message, SPAN_START,
                         (uint64_t)writer->wall_start_ns + (uint64_t)begin_ns);
    protobuf_add_fixed64(&message, SPAN_END, (uint64_t)writer->wall_start_ns + (uint64_t)end_ns);
    buffer_add_text(&message, buffer_text(&span->attributes));
    protobuf_add_number(&message, SPAN_DROPPED_ATTRIBUTES,
                        LESSER(span->dropped_attributes, UINT32_MAX));
    protobuf_add_nested(&writer->batch, SCOPE_SPANS_SPAN, &message);
    if (++writer->batch_count >= (uint64_t)writer->settings.batch_spans ||
        writer->batch.count >= FULL_BATCH_BYTES)
        otlp_writer_flush(writer);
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
        struct sent_span span = {.trace = root->trace,
                                 .id = make_id(root->id, i),
                                 .parent = outer ? outer->number : root->id};
        map_insert(&latest, map_key_pair(timed->part, timed->depth))->number = span.id;
        add_notes(writer, &span, timed->notes, timed->note_count);
        add_span(writer, &span, text_of(timed->name), KIND_INTERNAL,
                 request->begin_ns + timed->start_ns, request->begin_ns + timed->end_ns);
    }
}

static bool add_request(void *context, const struct recorded_request *request)
{
    struct otlp_writer *writer = context;
    uint64_t trace = make_id(make_id((uint64_t)writer->wall_start_ns, request->pid), request->id);
    if (!is_sampled(writer, trace))
        return true;
    if (!request->is_finished) {
        writer->unfinished++;
        return true;
    }
    AUTO_FREE dwell_timings *timings = recorded_request_timings(request);
    CLEANUP(sent_span_deinit)
    struct sent_span root = {
        .trace = trace, .id = make_id(trace, 0), .dropped_attributes = timings->dropped_notes};
    describe_thread(&root, request->pid, request->tid);
    otlp_add_number_attribute(&root.attributes, SPAN_ATTRIBUTE, "dwell.request.id", request->id);
    if (request->may_lack_spans || timings->dropped_spans)
        otlp_add_text_attribute(&root.attributes, SPAN_ATTRIBUTE, TEXT("dwell.warning"),
                                TEXT("events were lost, so spans may be missing"));
    add_notes(writer, &root, timings->notes, timings->note_count);
    add_spans_of(writer, request, timings, &root);
    add_span(writer, &root, text_of(request->name), KIND_SERVER, request->begin_ns,
             request->begin_ns + request->duration_ns);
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
    span->trace = outer ? outer->trace : hash_u64(span->id);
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
        add_span(writer, span, closed->name->text, KIND_INTERNAL, closed->begin_ns, closed->end_ns);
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
    return TAKE(writer->error);
}
