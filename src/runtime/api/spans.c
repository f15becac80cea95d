#include <dwell.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/api/attach.h"
#include "runtime/api/open_spans.h"

/* A span's `place` is one of these, and above them an index. */
enum span_kind {
    SPAN_EMPTY,
    SPAN_LOST,
    SPAN_SCOPE,
    SPAN_RECORDED,
};

enum {
    USUAL_NOTE_SIZE = 512
};

static dwell_span span_of(enum span_kind kind, uint64_t index, uint64_t id)
{
    return (dwell_span){id, index << PLACE_SHIFT | kind};
}

static enum span_kind kind_of(dwell_span span)
{
    return (uint8_t)span.place;
}

static uint32_t index_of(dwell_span span)
{
    return (uint32_t)(span.place >> PLACE_SHIFT);
}

static struct event named_event(enum event_kind kind, const char *name)
{
    return (struct event){kind, .name = name, .name_length = kept_length(name, MAX_EVENT_NAME)};
}

dwell_span dwell_span_start(const char *name)
{
    if (!recorder)
        return (dwell_span){0};
    uint32_t place = open_spans_reserve();
    if (!place) {
        recorder->count_lost();
        return span_of(SPAN_LOST, 0, 0);
    }
    struct event begin = named_event(EVENT_SPAN_BEGIN, name);
    uint64_t id = recorder->write(&begin);
    open_spans_set(place, id);
    return span_of(id ? SPAN_RECORDED : SPAN_LOST, place, id);
}

void dwell_span_end(dwell_span span)
{
    if (kind_of(span) == SPAN_LOST)
        recorder->count_lost();
    else if (kind_of(span) == SPAN_RECORDED && open_spans_remove(index_of(span), span.id))
        recorder->write(&(struct event){EVENT_SPAN_END, .operands[OPERAND_REFERENCE] = span.id});
}

__attribute__((noinline)) static dwell_span enter_new_site(dwell_site *site)
{
    uint32_t id =
        recorder ? recorder->add_site(site->name, kept_length(site->name, MAX_EVENT_NAME)) : 0;
    if (!id)
        return dwell_span_start(site->name);
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    return recorder->begin_scope(span_of(SPAN_SCOPE, id, 0).place);
}

dwell_span dwell_scope_enter(dwell_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    return id ? recorder->begin_scope(span_of(SPAN_SCOPE, id, 0).place) : enter_new_site(site);
}

/* Given the span whole, GCC would pass it through a vector register, and stall. */
void dwell_scope_leave(uint64_t id, uint64_t place)
{
    dwell_span span = {id, place};
    if (__builtin_expect(kind_of(span) == SPAN_SCOPE, true))
        recorder->end_scope(span);
    else
        dwell_span_end(span);
}

/* With no span, it is for the innermost one. `length` is that of the text before any cut. */
static void add_note(const dwell_span *span, const char *title, const char *text, size_t length)
{
    if (span && kind_of(*span) == SPAN_LOST) {
        recorder->count_lost();
        return;
    }
    struct event note = named_event(EVENT_NOTE, title);
    note.text = text;
    note.text_length = kept_length(text, MAX_EVENT_TEXT);
    note.operands[OPERAND_NUMBER] = length - note.text_length;
    note.operands[OPERAND_REFERENCE] = span ? span->id : 0;
    recorder->write(&note);
}

static void add_formatted_note(const dwell_span *span, const char *title, const char *format,
                               va_list arguments)
{
    int saved_errno = errno;
    char usual[USUAL_NOTE_SIZE] = "";
    char *text = usual;
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, arguments);
    if (length >= USUAL_NOTE_SIZE) {
        size_t size = (length > MAX_EVENT_TEXT ? MAX_EVENT_TEXT + 1 : (size_t)length) + 1;
        text = __builtin_alloca(size);
        errno = saved_errno;
        vsnprintf(text, size, format, again);
    }
    va_end(again);
    add_note(span, title, text, length < 0 ? strlen(text) : (size_t)length);
    errno = saved_errno;
}

static bool takes_notes(const dwell_span *span)
{
    return span ? kind_of(*span) != SPAN_EMPTY : recorder != NULL;
}

void dwell_span_note(dwell_span span, const char *title, const char *text)
{
    if (takes_notes(&span))
        add_note(&span, title, text, text ? strlen(text) : 0);
}

void dwell_note(const char *title, const char *text)
{
    if (takes_notes(NULL))
        add_note(NULL, title, text, text ? strlen(text) : 0);
}

void dwell_span_notef(dwell_span span, const char *title, const char *format, ...)
{
    if (!takes_notes(&span))
        return;
    va_list arguments;
    va_start(arguments, format);
    add_formatted_note(&span, title, format, arguments);
    va_end(arguments);
}

void dwell_notef(const char *title, const char *format, ...)
{
    if (!takes_notes(NULL))
        return;
    va_list arguments;
    va_start(arguments, format);
    add_formatted_note(NULL, title, format, arguments);
    va_end(arguments);
}

void dwell_instant(const char *name)
{
    if (!recorder)
        return;
    struct event instant = named_event(EVENT_INSTANT, name);
    recorder->write(&instant);
}

/* No event has this id, as it is wider than an operand. */
#define LOST_FLOW UINT64_MAX

uint64_t dwell_flow_send(void)
{
    return recorder ? recorder->write(&(struct event){EVENT_FLOW_SEND}) ?: LOST_FLOW : 0;
}

void dwell_flow_receive(uint64_t flow)
{
    if (!recorder || !flow)
        return;
    if (flow == LOST_FLOW)
        recorder->count_lost();
    else
        recorder->write(&(struct event){EVENT_FLOW_RECEIVE, .operands[OPERAND_REFERENCE] = flow});
}
