#include <inttypes.h>

#include "recording/trace_reader.h"

enum {
    MAX_FAULTS_NAMED = 10
};

const char *event_kind_name(uint32_t kind)
{
    static const char *const names[EVENT_KINDS] = {
        [EVENT_SCOPE_BEGIN] = "span_begin",
        [EVENT_SCOPE_END] = "span_end",
        [EVENT_SPAN_BEGIN] = "span_begin",
        [EVENT_SPAN_END] = "span_end",
        [EVENT_NOTE] = "note",
        [EVENT_INSTANT] = "instant",
        [EVENT_FLOW_SEND] = "flow_send",
        [EVENT_FLOW_RECEIVE] = "flow_receive",
        [EVENT_THREAD_CREATE] = "thread_create",
        [EVENT_THREAD_START] = "thread_start",
        [EVENT_THREAD_END] = "thread_end",
        [EVENT_THREAD_JOIN] = "thread_join",
        [EVENT_FORK] = "fork",
        [EVENT_LOST] = "lost",
        [EVENT_DAMAGE] = "damage",
        [EVENT_REQUEST_BEGIN] = "request_begin",
        [EVENT_REQUEST_END] = "request_end",
        [EVENT_REQUEST_SWITCH] = "request_switch",
        [EVENT_REQUEST_JOIN] = "request_join",
        [EVENT_REQUEST_MERGE] = "request_merge",
        [EVENT_CALL] = "call",
        [EVENT_RETURN] = "return",
        [EVENT_UNWOUND] = "unwound",
        [EVENT_CALL_INHERITED] = "call_inherited",
        [EVENT_CALL_SUSPEND] = "call_suspend",
        [EVENT_CALL_RESUME] = "call_resume",
        [EVENT_CALL_ENDS_LOST] = "call_ends_lost",
        [EVENT_CALLERS] = "callers",
        [EVENT_GOROUTINE] = "goroutine",
    };
    return kind < EVENT_KINDS && names[kind] ? names[kind] : "unknown";
}

char *trace_describe(const struct passed_event *event)
{
    struct buffer text = {0};
    buffer_add_string(&text, event_kind_name(event->kind));
    if (event->name->text.length)
        buffer_printf(&text, " \"%.*s\"", TEXT_ARGS(event->name->text));
    buffer_printf(&text, " (seq %" PRIu64 " of thread %u%s%s)", event->sequence, event->thread->tid,
                  *event->thread->name ? ", " : "", event->thread->name);
    return buffer_release(&text);
}

void trace_fault(struct trace_reader *reader, const char *format, ...)
{
    if (reader->findings->fault_count++ >= MAX_FAULTS_NAMED)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = vformat_string(format, arguments);
    va_end(arguments);
    warnings_add(&reader->findings->faults, "%s", message);
}

void trace_fault_at(struct trace_reader *reader, const struct trace_event *event, const char *what)
{
    AUTO_FREE char *description =
        trace_describe(&(struct passed_event){.thread = event->thread,
                                              .name = event->name,
                                              .kind = event->kind,
                                              .sequence = event->sequence});
    trace_fault(reader, "%s: %s", what, description);
}

void trace_lacks_start(struct trace_reader *reader, const struct trace_event *event,
                       const char *what)
{
    if (reader->chunks.lacks_earlier_pieces)
        reader->findings->begun_earlier +=
            event->kind == EVENT_SCOPE_END || event->kind == EVENT_SPAN_END;
    else
        trace_fault_at(reader, event, what);
}

void trace_count_lost(struct trace_reader *reader, uint64_t events)
{
    if (__builtin_add_overflow(reader->findings->lost, events, &reader->findings->lost))
        reader->findings->lost = UINT64_MAX;
}

void trace_findings_deinit(struct trace_findings *findings)
{
    warnings_deinit(&findings->faults);
    notice_set_deinit(&findings->notices);
    free(findings->contradiction);
    *findings = (struct trace_findings){0};
}
