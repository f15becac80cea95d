/*
 * How libdwell reaches the event writer: the preloaded library's if that is there, so that a thread
 * has one stream, and otherwise its own copy. The two can be of different releases, so this is
 * fixed. All but `start` are signal-safe.
 */
#pragma once

#include <dwell.h>

#include "wire/events.h"
#include "wire/metrics.h"

#define EVENT_HOOKS_SYMBOL "dwell_event_hooks_v1"

enum {
    PLACE_SHIFT = 32
};

/* Zeroed fields are absent. Lengths must be within MAX_EVENT_NAME and MAX_EVENT_TEXT. */
struct event {
    enum event_kind kind;
    uint64_t operands[EVENT_OPERANDS];
    const char *name;
    size_t name_length;
    const char *text;
    size_t text_length;
};

struct event_hooks {
    /* False if this process's events are not being recorded. */
    bool (*start)(void);
    /* Returns the event's id, or 0 if it was lost. */
    uint64_t (*write)(const struct event *event);
    /* For an event that would refer to a lost one. */
    void (*count_lost)(void);
    /* 0 if there is no room for another. */
    uint32_t (*add_site)(const char *name, size_t length);
    /* A place is a site, shifted by PLACE_SHIFT. It is handed back, to let callers jump here. */
    dwell_span (*begin_scope)(uint64_t place);
    void (*end_scope)(dwell_span scope);
    /* Numbers requests through the whole recording. 0 once that has ended. */
    uint64_t (*next_request)(void);
    /* Works even if `start` said no. */
    struct metric_page *(*find_metric_page)(void);
};
