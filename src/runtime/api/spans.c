#include <dwell.h>

#include "runtime/api/late_join.h"
#include "runtime/api/open_spans.h"
#include "runtime/api/recorder_link.h"
#include "runtime/api/requests.h"
#include "runtime/api/span_handle.h"

bool dwell_is_recorded(void)
{
    return is_recorded && (recorder != &late_hooks || recorder->start());
}

/* Adds the span to the current request's log. 0 if there is no such request, or no room. */
static uint32_t log_span(const struct event *begin, uint64_t event)
{
    LOCKED struct request *request = request_lock(current_request.handle);
    return request ? request_log_start_span(&request->log, begin, event, request_clock()) : 0;
}

/*
 * The usual start in a recorded request, with a note if there is a title. The result is empty if
 * nothing was done.
 */
__attribute__((always_inline)) static inline dwell_span
start_briefly(known_text_id name, known_text_id title, known_text_id text)
{
    LOCKED struct request *request =
        name && title && text ? request_lock(current_request.handle) : NULL;
    if (!request || !request_log_has_room(&request->log))
        return (dwell_span){0};
    uint64_t sites = brief_sites(known_text_at(name)->site, known_text_at(title)->site,
                                 known_text_at(text)->site);
    struct event_stamp begin = recorder->write_brief(EVENT_SPAN_BEGIN, sites, request->id, 0);
    if (!begin.id)
        return (dwell_span){0};
    struct request_log *log = &request->log;
    uint32_t logged =
        request_log_open_span(log, request_log_add_known(log, LOGGED_SPAN, name, KNOWN_EMPTY_TEXT),
                              begin.id, (int64_t)begin.ticks);
    if (title != KNOWN_EMPTY_TEXT)
        request_log_add_known_note(log, logged, title, text);
    return span_of(SPAN_OF_REQUEST, logged, current_request.handle);
}

static dwell_span start_in_full(const char *name)
{
    struct event begin = named_event(EVENT_SPAN_BEGIN, name);
    if (request_is_live(current_request.handle))
        begin.operands[OPERAND_REQUEST] = current_request.id;
    uint64_t event = is_recorded ? recorder->write(&begin) : 0;
    uint32_t logged = log_span(&begin, event);
    if (logged)
        return span_of(SPAN_OF_REQUEST, logged, current_request.handle);
    uint32_t slot = event ? open_spans_add(event) : 0;
    return span_of(slot ? SPAN_RECORDED : is_recorded ? SPAN_LOST : SPAN_EMPTY, slot, event);
}

dwell_span dwell_span_start(const char *name)
{
    if (!current_request.handle)
        return is_recorded ? start_in_full(name) : (dwell_span){0};
    dwell_span span = writes_briefly
                          ? start_briefly(known_text_find(name), KNOWN_EMPTY_TEXT, KNOWN_EMPTY_TEXT)
                          : (dwell_span){0};
    return span.place ? span : start_in_full(name);
}

dwell_span dwell_span_start_noted(const char *name, const char *title, const char *text)
{
    dwell_span span = {0};
    if (writes_briefly && current_request.handle && title && *title)
        span = start_briefly(known_text_find(name), known_text_find(title), known_text_find(text));
    if (span.place)
        return span;
    span = dwell_span_start(name);
    dwell_span_note(span, title, text);
    return span;
}

static void end_in_request(dwell_span span)
{
    struct request *request = request_lock(span.id);
    if (!request)
        return;
    const struct log_entry *logged = request_log_at(&request->log, index_of(span));
    bool was_open = logged->is_open;
    uint64_t event = logged->number;
    struct event_stamp end = was_open && event && writes_briefly
                                 ? recorder->write_brief(EVENT_SPAN_END, 0, 0, event)
                                 : (struct event_stamp){0};
    if (was_open)
        request_log_end_span(&request->log, index_of(span),
                             end.id ? (int64_t)end.ticks : request_clock());
    request_unlock(request);
    if (was_open && !end.id)
        record_span_end(event);
}

void dwell_span_end(dwell_span span)
{
    if (kind_of(span) == SPAN_OF_REQUEST)
        end_in_request(span);
    else if (kind_of(span) == SPAN_LOST)
        record_span_end(0);
    else if (kind_of(span) == SPAN_RECORDED && open_spans_remove(index_of(span), span.id))
        record_span_end(span.id);
}

bool dwell_span_has_ended(dwell_span span)
{
    if (kind_of(span) != SPAN_OF_REQUEST)
        return kind_of(span) != SPAN_RECORDED || !open_spans_has(index_of(span), span.id);
    LOCKED struct request *request = request_lock(span.id);
    return !request || !request_log_at(&request->log, index_of(span))->is_open;
}

void dwell_span_end_on_read(dwell_span span)
{
    LOCKED struct request *request = request_lock(kind_of(span) == SPAN_OF_REQUEST ? span.id : 0);
    if (request)
        request_log_at(&request->log, index_of(span))->ends_on_read = true;
}

static dwell_span begin_scope(uint32_t site)
{
    return recorder->begin_scope(span_of(SPAN_SCOPE, site, 0).place);
}

__attribute__((noinline)) static dwell_span enter_slowly(dwell_site *site, uint32_t id)
{
    if (!is_recorded || request_is_live(current_request.handle))
        return dwell_span_start(site->name);
    if (!id && (id = recorder->add_site(site->name, kept_length(site->name, MAX_EVENT_NAME))))
        __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    return id ? begin_scope(id) : dwell_span_start(site->name);
}

dwell_span dwell_scope_enter(dwell_site *site)
{
    uint32_t id = __atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
    return __builtin_expect(id && !current_request.handle, true) ? begin_scope(id)
                                                                 : enter_slowly(site, id);
}

/* Takes two words, because GCC would move a struct through a vector register, which stalls. */
void dwell_scope_leave(uint64_t id, uint64_t place)
{
    dwell_span span = {.id = id, .place = place};
    if (__builtin_expect(kind_of(span) == SPAN_SCOPE, true))
        recorder->end_scope(span);
    else
        dwell_span_end(span);
}

void dwell_instant(const char *name)
{
    if (!is_recorded)
        return;
    struct event instant = named_event(EVENT_INSTANT, name);
    recorder->write(&instant);
}

/* No event has this id, as it is wider than an operand. */
#define LOST_FLOW UINT64_MAX

uint64_t dwell_flow_send(void)
{
    return is_recorded ? recorder->write(&(struct event){.kind = EVENT_FLOW_SEND}) ?: LOST_FLOW : 0;
}

void dwell_flow_receive(uint64_t flow)
{
    if (!is_recorded || !flow)
        return;
    if (flow == LOST_FLOW)
        recorder->count_lost();
    else
        recorder->write(
            &(struct event){.kind = EVENT_FLOW_RECEIVE, .operands[OPERAND_REFERENCE] = flow});
}
