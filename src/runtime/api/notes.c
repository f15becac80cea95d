#include <dwell.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/api/recorder_link.h"
#include "runtime/api/requests.h"
#include "runtime/api/span_handle.h"

enum {
    USUAL_NOTE_SIZE = 512
};

/* Logs the note in the request, and unlocks that. False if the note's span was not recorded. */
static bool log_note(struct request *request, uint32_t span, struct event *note)
{
    request_log_add_note(&request->log, span, note);
    note->operands[OPERAND_REQUEST] = request->id;
    note->operands[OPERAND_REFERENCE] = span ? request_log_at(&request->log, span)->number : 0;
    request_unlock(request);
    return !span || note->operands[OPERAND_REFERENCE];
}

/* The usual note in a recorded request. False if nothing was done. */
static bool add_briefly(const dwell_span *span, const char *title, const char *text)
{
    if (!writes_briefly || (span ? kind_of(*span) != SPAN_OF_REQUEST : !current_request.handle))
        return false;
    known_text_id known_title = known_text_find(title), known_text = known_text_find(text);
    LOCKED struct request *request =
        known_title && known_text ? request_lock(span ? span->id : current_request.handle) : NULL;
    if (!request || !request_log_has_room(&request->log))
        return false;
    uint32_t logged = span ? index_of(*span) : request->log.innermost;
    uint64_t begin = logged ? request_log_at(&request->log, logged)->number : 0;
    uint64_t sites =
        brief_sites(0, known_text_at(known_title)->site, known_text_at(known_text)->site);
    if ((logged && !begin) || !recorder->write_brief(EVENT_NOTE, sites, request->id, begin).id)
        return false;
    request_log_add_known_note(&request->log, logged, known_title, known_text);
    return true;
}

/* With no span, it is for the innermost one. `length` is that of the text before any cut. */
static void add_note(const dwell_span *span, const char *title, const char *text, size_t length)
{
    struct event note = named_event(EVENT_NOTE, title);
    note.text = text;
    note.text_length = length > MAX_EVENT_TEXT ? kept_length(text, MAX_EVENT_TEXT) : length;
    note.operands[OPERAND_NUMBER] = length - note.text_length;
    bool is_of_request = span && kind_of(*span) == SPAN_OF_REQUEST;
    struct request *request = request_lock(is_of_request ? span->id
                                           : span        ? 0
                                                         : current_request.handle);
    bool has_place = !span || kind_of(*span) != SPAN_LOST;
    if (request)
        has_place = log_note(request, span ? index_of(*span) : request->log.innermost, &note);
    else if (is_of_request)
        return;
    else if (span)
        note.operands[OPERAND_REFERENCE] = span->id;
    if (is_recorded && has_place)
        recorder->write(&note);
    else if (is_recorded)
        recorder->count_lost();
}

static void add_formatted_note(const dwell_span *span, const char *title, const char *format,
                               va_list arguments)
{
    int saved_errno = errno;
    char usual[USUAL_NOTE_SIZE];
    char *text = usual;
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format ? format : "", arguments);
    if (length >= USUAL_NOTE_SIZE) {
        size_t size = (length > MAX_EVENT_TEXT ? MAX_EVENT_TEXT + 1 : (size_t)length) + 1;
        text = __builtin_alloca(size);
        errno = saved_errno;
        vsnprintf(text, size, format, again);
    }
    va_end(again);
    add_note(span, title, text, length < 0 ? 0 : (size_t)length);
    errno = saved_errno;
}

static bool takes_notes(const dwell_span *span)
{
    return span ? kind_of(*span) != SPAN_EMPTY : is_recorded || current_request.handle;
}

void dwell_span_note(dwell_span span, const char *title, const char *text)
{
    if (takes_notes(&span) && !add_briefly(&span, title, text))
        add_note(&span, title, text, text ? strlen(text) : 0);
}

void dwell_note(const char *title, const char *text)
{
    if (takes_notes(NULL) && !add_briefly(NULL, title, text))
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
