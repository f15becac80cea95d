/* libdwell's link to a recorder, which it makes when it is loaded, or when one attaches. */
#pragma once

#include <string.h>

#include "runtime/core/event_hooks.h"

#pragma GCC visibility push(hidden)
/* Whether events are being recorded. A recorder that attaches sets it from outside. */
extern _Atomic bool is_recorded;
/* Those of late_join.h, unless the process was started by a recorder. */
extern const struct event_hooks *recorder;
/* Whether `recorder` has write_brief. If so, it has from the start, and requests are timed in
 * ticks. */
extern bool writes_briefly;
/* NULL unless it was started by a recorder. */
extern struct metric_page *(*find_metric_page)(void);
#pragma GCC visibility pop

/* The text's length, cut to `limit` at a UTF-8 character boundary. NULL counts as empty. */
static inline size_t kept_length(const char *text, size_t limit)
{
    size_t length = text ? strnlen(text, limit + 1) : 0;
    if (length > limit)
        for (length = limit; length > limit - 3 && (text[length] & 0xc0) == 0x80;)
            length--;
    return length;
}

static inline struct event named_event(enum event_kind kind, const char *name)
{
    /* Field by field, because GCC compiles an initializer to a slow `rep stos`. */
    struct event event;
    event.kind = kind;
    for (int i = 0; i < EVENT_OPERANDS; i++)
        event.operands[i] = 0;
    event.name = name;
    event.name_length = kept_length(name, MAX_EVENT_NAME);
    event.text = NULL;
    event.text_length = 0;
    return event;
}

/* `begin` is 0 if the span's beginning was lost. */
static inline void record_span_end(uint64_t begin)
{
    struct event end = named_event(EVENT_SPAN_END, NULL);
    end.operands[OPERAND_REFERENCE] = begin;
    if (is_recorded && begin)
        recorder->write(&end);
    else if (is_recorded)
        recorder->count_lost();
}

/* Makes dlclose keep this library. Call it before handing out a pointer to any of its functions. */
void stay_loaded(void);
