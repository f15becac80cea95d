/* Passes a stream's calls of rules' functions on to call_requests.c, and takes back its events. */
#include "capture/events/event_stream.h"

struct destination {
    struct event_stream *stream;
    struct event_context *context;
};

static void write_derived(void *argument, enum event_kind kind, struct text name, struct text text,
                          struct trace_fields fields)
{
    const struct destination *to = argument;
    fields.mark = fields.mark ? to->stream->position + 1 : 0;
    fields.text = text.length ? trace_batch_text(&to->context->batch, text) : 0;
    event_stream_add_derived(to->stream, to->context, kind, name, fields);
}

static void follow_call(struct event_stream *stream, const struct rule_call *call,
                        enum event_kind kind)
{
    if (kind == EVENT_CALL) {
        call_requests_enter(call);
    } else if (kind == EVENT_CALL_INHERITED) {
        call_requests_inherit(call, stream->creation);
        stream->creation = 0;
    } else {
        call_requests_leave(call);
    }
}

bool event_stream_follow_rules(struct event_stream *stream, struct event_context *context,
                               uint64_t word, const struct trace_fields *fields)
{
    enum event_kind kind = word_kind(word);
    struct destination destination = {stream, context};
    struct rule_call call = {
        .shared = &context->requests,
        .own = &stream->requests,
        .site =
            word_is_of_call(word) ? call_source_site(context->calls, word_argument(word)) : NULL,
        .values = cursor_over(stream->values.items, stream->has_values ? stream->values.count : 0),
        .pid = stream->pid,
        .goroutine = stream->goroutine,
        .time_ns = stream->last_ns,
        .event_id = event_id(stream->id, stream->position + 1),
        .last_request = &context->area->requests.last,
        .write = write_derived,
        .context = &destination,
    };
    if (call.site) {
        follow_call(stream, &call, kind);
    } else if (kind == EVENT_THREAD_CREATE && stream->goroutine) {
        call_requests_note_creation(&call);
    } else if (kind == EVENT_GOROUTINE && fields->number != stream->goroutine) {
        if (stream->requests.frames.count || stream->requests.bound)
            call_requests_lose(&call, UINT64_MAX);
        stream->creation = fields->reference;
    } else if (kind == EVENT_CALL_SUSPEND) {
        call_requests_suspend(&call);
    } else if (kind == EVENT_CALL_RESUME) {
        call_requests_resume(&call, fields->reference);
    } else if (kind == EVENT_CALL_ENDS_LOST) {
        call_requests_lose(&call, fields->number);
    } else if (kind == EVENT_LOST) {
        call_requests_lose(&call, 0);
    }
    return context->keeps_calls || kind < EVENT_CALL || kind > EVENT_CALLERS;
}

bool event_stream_awaits_creation(const struct event_stream *stream,
                                  const struct event_context *context, uint64_t word)
{
    return stream->creation && word_has_kind(word, EVENT_CALL_INHERITED) && !context->is_stuck &&
           !map_find(&context->requests.creations, stream->creation);
}
