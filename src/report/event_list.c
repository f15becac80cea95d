#include "report/event_list.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "profile/units.h"

static bool ends_span(const struct trace_event *event)
{
    return event->span && (event->kind == EVENT_SCOPE_END || event->kind == EVENT_SPAN_END);
}

/* What the event's number counts. */
static const char *number_key(const struct trace_event *event)
{
    return event->kind == EVENT_LOST ? "count" : event->kind == EVENT_NOTE ? "cut_bytes" : "number";
}

void event_list_add_heading(struct buffer *out)
{
    buffer_printf(out, "%15s %8s %8s %8s  %-14s %s\n", "seconds", "pid", "tid", "seq", "kind",
                  "name");
}

static void add_link(struct buffer *out, const char *word, uint64_t id)
{
    buffer_printf(out, "%s%" PRIu64 ":%" PRIu64, word, event_id_stream(id), id & EVENT_MARK_MASK);
}

void event_list_add_text(struct buffer *out, const struct trace_event *event)
{
    const struct trace_fields *fields = &event->fields;
    buffer_add_aligned(out, format_seconds(event->time_ns).text, 15);
    buffer_printf(out, " %8u %8u %8" PRIu64 "  %-14s ", event->thread->pid, event->thread->tid,
                  event->sequence, event_kind_name(event->kind));
    escape_printable(out, event->name->text);
    if (event->kind == EVENT_NOTE) {
        buffer_add_string(out, ": ");
        escape_printable(out, event->text);
        if (fields->number)
            buffer_printf(out, " [%" PRIu64 " more bytes]", fields->number);
    } else if (event->text.length) {
        buffer_add_string(out, event->name->text.length ? ": " : "");
        escape_printable(out, event->text);
    } else if (event->kind == EVENT_LOST) {
        buffer_printf(out, "%" PRIu64 " events", fields->number);
    } else if (event->kind == EVENT_GOROUTINE) {
        buffer_printf(out, "%" PRIu64, fields->number);
    } else if (ends_span(event)) {
        buffer_printf(out, " (%s)",
                      format_value(event->time_ns - event->span->begin_ns, "ns", "auto").text);
    } else if (fields->request && event->kind >= EVENT_REQUEST_BEGIN) {
        buffer_printf(out, "%s(request %" PRIu64 ")", event->name->text.length ? " " : "",
                      fields->request);
    } else if (!event->name->text.length && (event->id || fields->reference)) {
        add_link(out, event->id ? "id " : "after ", event->id ? event->id : fields->reference);
    }
    buffer_add_char(out, '\n');
}

/* As a string: JavaScript's numbers would round it. */
static void add_json_id(struct json_writer *json, const char *key, uint64_t id)
{
    if (!id)
        return;
    buffer_printf(json_begin_value(json, key), "\"%" PRIu64 "\"", id);
}

void event_list_add_json(struct buffer *out, const struct trace_event *event)
{
    const struct trace_fields *fields = &event->fields;
    struct json_writer json = json_begin_line(out);
    json_add_number(&json, "pid", event->thread->pid);
    json_add_number(&json, "tid", event->thread->tid);
    if (event->thread->goroutine)
        json_add_unsigned(&json, "goroutine", event->thread->goroutine);
    json_add_unsigned(&json, "seq", event->sequence);
    json_add_number(&json, "time_ns", event->time_ns);
    json_add_string(&json, "kind", event_kind_name(event->kind));
    json_add_text(&json, "name", event->name->text);
    if (fields->order)
        json_add_unsigned(&json, "order", fields->order);
    add_json_id(&json, "id", event->id);
    add_json_id(&json, "after", fields->reference);
    if (fields->request)
        json_add_unsigned(&json, "request", fields->request);
    if (event->kind == EVENT_NOTE || event->text.length)
        json_add_text(&json, "text", event->text);
    if (event->kind == EVENT_NOTE && event->span)
        json_add_text(&json, "span", event->span->name->text);
    if (fields->number && event->kind != EVENT_GOROUTINE)
        json_add_unsigned(&json, number_key(event), fields->number);
    if (ends_span(event))
        json_add_number(&json, "duration_ns", event->time_ns - event->span->begin_ns);
    json_end_line(&json);
}
