/* libdwell's link to a recorder, which it makes when it is loaded. */
#pragma once

#include <string.h>

#include "runtime/core/event_hooks.h"

/* NULL if events are not being recorded. */
extern __attribute__((visibility("hidden"))) const struct event_hooks *recorder;
/* NULL if there is no recorder. */
extern __attribute__((visibility("hidden"))) struct metric_page *(*find_metric_page)(void);

/* How much of the text is kept. It does not end inside a character. NULL is empty. */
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
    /* Not by an initializer, which GCC makes a slow string instruction of. */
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
    if (recorder && begin)
        recorder->write(&end);
    else if (recorder)
        recorder->count_lost();
}

/* Call it before a thread or module gets an address in this one, which dlclose must then leave. */
void stay_loaded(void);
