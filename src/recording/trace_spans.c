/* Pairs the beginnings and ends of spans, as the events pass in order. */
#include "recording/trace_reader.h"

enum {
    MAX_OPEN_SCOPES = 1 << 22, /* on one thread */
    /* A scope that longjmp left stays open, and the search for another's beginning passes it. */
    FREE_SEARCH_STEPS = 1 << 28,
    SEARCH_STEPS_PER_EVENT = 64,
};

static struct trace_stream *stream_of(const struct trace_span *span)
{
    return (struct trace_stream *)span->thread;
}

static struct trace_span *innermost(const struct trace_stream *stream)
{
    struct trace_span *scope = stream->scopes;
    return !scope || (stream->spans && stream->spans->sequence > scope->sequence) ? stream->spans
                                                                                  : scope;
}

static uint64_t innermost_call(const struct trace_stream *stream)
{
    return stream->calls.count ? vector_last(&stream->calls).sequence + 1 : 0;
}

static struct trace_span *open_span(struct trace_reader *reader, struct trace_stream *stream,
                                    uint64_t id)
{
    const struct trace_event *event = &stream->next;
    struct trace_span **newest = id ? &stream->spans : &stream->scopes;
    struct trace_span *span = reader->spare_spans;
    if (span)
        reader->spare_spans = span->older;
    else
        span = must_malloc(sizeof *span);
    *span = (struct trace_span){
        .name = trace_name_retain(event->name),
        .thread = &stream->thread,
        .id = id,
        .sequence = event->sequence,
        .request = event->fields.request,
        .begin_ns = event->time_ns,
        .enclosing_call = innermost_call(stream),
        .older = *newest,
    };
    if (*newest)
        (*newest)->newer = span;
    *newest = span;
    if (id)
        map_insert(&reader->open_spans, id)->pointer = span;
    else if (++stream->scope_count > MAX_OPEN_SCOPES && !reader->error)
        reader->error = error_new("thread %u has more scopes open than the limit of %d",
                                  stream->thread.tid, MAX_OPEN_SCOPES);
    return span;
}

static ALWAYS_INLINE void close_span(struct trace_reader *reader, struct trace_span *span,
                                     const struct trace_stream *closer, int64_t time_ns,
                                     enum span_ending ending)
{
    struct trace_stream *stream = stream_of(span);
    if (ending == SPAN_UNFINISHED)
        reader->findings->unfinished_spans++;
    if (reader->visitor.on_span) {
        span->end_ns = GREATER(time_ns, span->begin_ns);
        span->ending = ending;
        span->is_nested = closer && closer == stream && innermost(stream) == span &&
                          innermost_call(stream) == span->enclosing_call;
        reader->visitor.on_span(reader->visitor.context, span);
    }
    if (span->older)
        span->older->newer = span->newer;
    *(span->newer ? &span->newer->older
      : span->id  ? &stream->spans
                  : &stream->scopes) = span->older;
    if (span->id)
        map_remove(&reader->open_spans, span->id);
    else
        stream->scope_count--;
    trace_name_release(span->name);
    span->older = reader->spare_spans;
    reader->spare_spans = span;
}

static void close_scopes(struct trace_reader *reader, struct trace_stream *stream, uint64_t count,
                         enum span_ending ending)
{
    for (; count && stream->scopes; count--)
        close_span(reader, stream->scopes, stream, stream->next.time_ns, ending);
}

/*
 * A loss says how many scopes ended in it, but not which spans did, and a scope in a request is a
 * span. So those that are open wait for their ends, and are closed at the loss if none comes.
 */
static void note_loss_in_spans(struct trace_stream *stream)
{
    for (struct trace_span *span = stream->spans; span && !span->has_loss; span = span->older) {
        span->has_loss = true;
        span->loss_ns = stream->next.time_ns;
    }
}

static void close_all(struct trace_reader *reader, struct trace_stream *stream,
                      enum span_ending ending)
{
    if (ending == SPAN_END_LOST)
        note_loss_in_spans(stream);
    close_scopes(reader, stream, UINT64_MAX, ending);
    trace_calls_close(reader, stream, UINT64_MAX, stream->next.time_ns, ending);
}

static struct trace_span *find_scope(struct trace_reader *reader, const struct trace_stream *stream)
{
    const struct trace_name *name = stream->next.name;
    struct trace_span *scope = stream->scopes;
    for (; scope && scope->name != name && !text_equal(scope->name->text, name->text);
         scope = scope->older)
        reader->search_steps++;
    if (scope != stream->scopes && !reader->error &&
        reader->search_steps >
            FREE_SEARCH_STEPS + SEARCH_STEPS_PER_EVENT * reader->findings->events)
        reader->error = error_new("too many of its scopes end out of order");
    return scope;
}

/* NULL if the event ends none. */
static struct trace_span *pair_event(struct trace_reader *reader, struct trace_stream *stream)
{
    struct trace_event *event = &stream->next;
    uint64_t reference = event->fields.reference;
    struct trace_span *ended = NULL;
    switch (event->kind) {
    case EVENT_SCOPE_BEGIN:
    case EVENT_SPAN_BEGIN:
        event->span = open_span(reader, stream, event->id);
        return NULL;
    case EVENT_SCOPE_END:
    case EVENT_SPAN_END:
        ended =
            reference ? map_pointer(&reader->open_spans, reference) : find_scope(reader, stream);
        if (ended)
            event->name = ended->name;
        else if (!reference || stream->is_reference_settled)
            trace_lacks_start(reader, event, "an end without its start");
        event->span = ended;
        return ended;
    case EVENT_NOTE:
        event->span = reference               ? map_pointer(&reader->open_spans, reference)
                      : event->fields.request ? NULL
                                              : innermost(stream);
        return NULL;
    case EVENT_LOST:
        trace_count_lost(reader, event->fields.number);
        note_loss_in_spans(stream);
        close_scopes(reader, stream, event->fields.depth, SPAN_END_LOST);
        return NULL;
    case EVENT_DAMAGE:
        trace_fault_at(reader, event, "the program wrote over its events");
        close_all(reader, stream, SPAN_END_LOST);
        return NULL;
    case EVENT_GOROUTINE:
        if (event->fields.number != stream->thread.goroutine)
            close_all(reader, stream, SPAN_END_LOST);
        stream->thread.goroutine = event->fields.number;
        stream->thread.tid = (uint32_t)event->fields.thread;
        return NULL;
    case EVENT_THREAD_END:
        close_all(reader, stream, SPAN_UNFINISHED);
        return NULL;
    default:
        if (event->kind >= EVENT_CALL && event->kind <= EVENT_CALLERS)
            trace_calls_pair(reader, stream);
        return NULL;
    }
}

/* To a view, events that could not be written are like those that a full ring dropped. */
static bool visit_unwritten(struct trace_reader *reader, struct trace_stream *stream)
{
    static _Thread_local struct trace_name nameless = {.references = 1, .text = {"", 0}};
    nameless.tag = 0;
    const struct trace_event lost = {.kind = EVENT_LOST,
                                     .thread = &stream->thread,
                                     .sequence = stream->next.sequence - 1,
                                     .time_ns = stream->next.time_ns,
                                     .name = &nameless,
                                     .text = TEXT(""),
                                     .fields.number = stream->unwritten};
    stream->unwritten = 0;
    return !reader->visitor.on_event || reader->visitor.on_event(reader->visitor.context, &lost);
}

bool trace_spans_visit(struct trace_reader *reader, struct trace_stream *stream)
{
    if (stream->follows_gap) {
        if (stream->unwritten && !visit_unwritten(reader, stream))
            return false;
        close_all(reader, stream, SPAN_END_LOST);
        stream->follows_gap = false;
        stream->thread.goroutine = stream->after_gap.goroutine;
        trace_calls_open_earlier(reader, stream, stream->after_gap.open_calls);
        stream->after_gap.open_calls = 0;
    }
    struct trace_name *own_name = stream->next.name;
    struct trace_span *ended = pair_event(reader, stream);
    bool goes_on = !reader->visitor.on_event ||
                   reader->visitor.on_event(reader->visitor.context, &stream->next);
    if (stream->next.name != own_name) {
        trace_name_release(stream->previous.name);
        stream->previous.name = trace_name_retain(stream->next.name);
    }
    if (ended)
        close_span(reader, ended, stream, stream->next.time_ns, SPAN_ENDED);
    return goes_on && !reader->error;
}

void trace_spans_finish(struct trace_reader *reader)
{
    size_t first = reader->streams.count - reader->streams_by_id.count;
    if (first < reader->streams.count)
        trace_calls_finish(reader, reader->streams.items + first, reader->streams_by_id.count);
    for (size_t i = first; i < reader->streams.count; i++) {
        struct trace_stream *stream = reader->streams.items[i];
        for (struct trace_span *span; (span = innermost(stream));) {
            if (span->has_loss)
                close_span(reader, span, NULL, span->loss_ns, SPAN_END_LOST);
            else
                close_span(reader, span, stream, reader->findings->last_ns, SPAN_UNFINISHED);
        }
    }
    map_deinit(&reader->open_spans);
    while (reader->spare_spans) {
        struct trace_span *span = reader->spare_spans;
        reader->spare_spans = span->older;
        free(span);
    }
}
