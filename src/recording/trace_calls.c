/* Keeps each thread's stack of open calls, as the events pass in order. */
#include "recording/trace_reader.h"

enum {
    MAX_OPEN_CALLS = 1 << 22 /* on one thread */
};

static char *copy_text(struct text text)
{
    return text.length ? copy_prefix(text.start, text.length) : NULL;
}

static void push_call(struct trace_reader *reader, struct trace_stream *stream,
                      struct trace_call call)
{
    call.thread = &stream->thread;
    call.sequence = stream->next.sequence;
    call.begin_ns = stream->next.time_ns;
    vector_push(&stream->calls, call);
    stream->thread.calls = stream->calls.items;
    stream->thread.call_count = stream->calls.count;
    stream->next.call = &vector_last(&stream->calls);
    if (stream->calls.count > MAX_OPEN_CALLS && !reader->error)
        reader->error = error_new("thread %u has more calls open than the limit of %d",
                                  stream->thread.tid, MAX_OPEN_CALLS);
}

static void begin_call(struct trace_reader *reader, struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    bool is_inherited = event->kind == EVENT_CALL_INHERITED;
    push_call(reader, stream,
              (struct trace_call){
                  .name = trace_name_retain(event->name),
                  .index = is_inherited ? 0 : reader->findings->calls++,
                  .depth = (uint32_t)stream->calls.count + 1,
                  .tid = stream->thread.tid,
                  .is_inherited = is_inherited,
                  .entry_ns = event->time_ns,
                  .arguments = copy_text(event->text),
                  .callers = TAKE(stream->callers),
              });
}

void trace_calls_open_earlier(struct trace_reader *reader, struct trace_stream *stream,
                              uint64_t count)
{
    static _Thread_local struct trace_name unknown = {
        .references = 1, .text = {"[earlier]", sizeof "[earlier]" - 1}};
    unknown.tag = 0;
    for (; count && !reader->error; count--, reader->findings->begun_earlier++)
        push_call(reader, stream,
                  (struct trace_call){.name = trace_name_retain(&unknown),
                                      .depth = (uint32_t)stream->calls.count + 1,
                                      .is_inherited = true,
                                      .is_earlier = true,
                                      .entry_ns = stream->next.time_ns});
    stream->next.call = NULL;
}

static void report(struct trace_reader *reader, struct trace_call *call, int64_t time_ns,
                   enum span_ending ending)
{
    call->end_ns = GREATER(time_ns, call->begin_ns);
    call->ending = ending;
    call->running_ns += (uint64_t)(call->end_ns - call->begin_ns);
    if (reader->visitor.on_call)
        reader->visitor.on_call(reader->visitor.context, call);
}

static void forget(struct trace_call *call)
{
    trace_name_release(call->name);
    free(call->arguments);
    free(call->callers);
}

static struct trace_call *pop_call(struct trace_reader *reader, struct trace_stream *stream,
                                   int64_t time_ns, enum span_ending ending)
{
    struct trace_call *call = &vector_last(&stream->calls);
    report(reader, call, time_ns, ending);
    stream->thread.call_count = --stream->calls.count;
    if (stream->calls.count)
        call[-1].callees_ns += (uint64_t)(call->end_ns - call->begin_ns);
    return call;
}

void trace_calls_close(struct trace_reader *reader, struct trace_stream *stream, uint64_t count,
                       int64_t time_ns, enum span_ending ending)
{
    for (; count && stream->calls.count; count--)
        forget(pop_call(reader, stream, time_ns, ending));
}

static bool is_innermost(const struct trace_stream *stream, const struct trace_name *name)
{
    const struct trace_name *open = stream->calls.count ? vector_last(&stream->calls).name : NULL;
    return open && (open == name || vector_last(&stream->calls).is_earlier ||
                    text_equal(open->text, name->text));
}

static void end_call(struct trace_reader *reader, struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    if (!is_innermost(stream, event->name)) {
        trace_fault_at(reader, event, "an end without its start");
        return;
    }
    vector_last(&stream->calls).result = event->text;
    trace_calls_close(reader, stream, 1, event->time_ns,
                      event->kind == EVENT_RETURN ? SPAN_ENDED : SPAN_UNWOUND);
}

static void suspend(struct trace_reader *reader, struct trace_stream *stream)
{
    if (!stream->calls.count || map_find(&reader->suspended_calls, stream->next.id)) {
        trace_fault_at(reader, &stream->next, "it suspends no call");
        return;
    }
    struct trace_call *call = must_malloc(sizeof *call);
    *call = *pop_call(reader, stream, stream->next.time_ns, SPAN_SUSPENDED);
    map_insert(&reader->suspended_calls, stream->next.id)->pointer = call;
}

static void resume(struct trace_reader *reader, struct trace_stream *stream)
{
    AUTO_FREE struct trace_call *call =
        map_pointer(&reader->suspended_calls, stream->next.fields.reference);
    if (!call && reader->chunks.lacks_earlier_pieces) {
        trace_calls_open_earlier(reader, stream, 1);
        return;
    }
    if (!call) {
        trace_fault_at(reader, &stream->next, "it resumes no call");
        return;
    }
    map_remove(&reader->suspended_calls, stream->next.fields.reference);
    call->was_resumed = true;
    push_call(reader, stream, *call);
    if (call->is_earlier)
        stream->next.call = NULL;
}

void trace_calls_pair(struct trace_reader *reader, struct trace_stream *stream)
{
    const struct trace_event *event = &stream->next;
    if (event->kind == EVENT_CALL || event->kind == EVENT_CALL_INHERITED) {
        begin_call(reader, stream);
    } else if (event->kind == EVENT_RETURN || event->kind == EVENT_UNWOUND) {
        end_call(reader, stream);
    } else if (event->kind == EVENT_CALL_SUSPEND) {
        suspend(reader, stream);
    } else if (event->kind == EVENT_CALL_RESUME) {
        resume(reader, stream);
    } else if (event->kind == EVENT_CALL_ENDS_LOST) {
        trace_calls_close(reader, stream, event->fields.number, event->time_ns, SPAN_END_LOST);
    } else {
        free(stream->callers);
        stream->callers = copy_text(event->text);
    }
}

static int entered_earlier(const void *left, const void *right)
{
    return COMPARE((*(struct trace_call *const *)left)->index,
                   (*(struct trace_call *const *)right)->index);
}

/* A call that never ended is known to have lasted until the last event of its process. */
void trace_calls_finish(struct trace_reader *reader, struct trace_stream *const *streams,
                        size_t count)
{
    CLEANUP(map_deinit) struct map last_times = {0};
    for (size_t i = 0; i < count; i++) {
        bool is_first = !map_find(&last_times, streams[i]->thread.pid);
        struct map_entry *last = map_insert(&last_times, streams[i]->thread.pid);
        if (is_first || streams[i]->previous.repaired_ns > (int64_t)last->number)
            last->number = (uint64_t)streams[i]->previous.repaired_ns;
    }
    for (size_t i = 0; i < count; i++) {
        /* Ends that were dropped last of all have no event to say so. */
        enum span_ending ending =
            streams[i]->previous.kind == EVENT_LOST ? SPAN_END_LOST : SPAN_UNFINISHED;
        trace_calls_close(reader, streams[i], UINT64_MAX,
                          (int64_t)map_insert(&last_times, streams[i]->thread.pid)->number, ending);
        vector_free(&streams[i]->calls);
        free(TAKE(streams[i]->callers));
    }
    AUTO_VECTOR VECTOR(struct trace_call *) suspended = {0};
    map_each (entry, &reader->suspended_calls)
        vector_push(&suspended, entry->pointer);
    vector_sort(&suspended, entered_earlier);
    vector_each (call, &suspended) {
        (*call)->begin_ns = (*call)->end_ns;
        (*call)->is_off_stack = true;
        report(reader, *call, (*call)->end_ns, SPAN_UNFINISHED);
        forget(*call);
        free(*call);
    }
    map_deinit(&reader->suspended_calls);
}
