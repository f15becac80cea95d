/*
 * The table through which libdwell calls the event writer. It uses the preloaded library's writer
 * if that is loaded, so that a thread has one event stream, and otherwise its own copy. The two
 * libraries can be of different releases, so this ABI may only grow at its end. All but `start`
 * are signal-safe.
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

struct event_stamp {
    uint64_t id;
    uint64_t ticks;
};

struct event_hooks {
    /* False if this process's events are not being recorded. */
    bool (*start)(void);
    /* Returns the event's id, or 0 if it was lost. */
    uint64_t (*write)(const struct event *event);
    /* For an event that would refer to a lost one. */
    void (*count_lost)(void);
    /* Registers a scope's name, and returns its site. 0 if there is no room. */
    uint32_t (*add_site)(const char *name, size_t length);
    /* `place` has the site above PLACE_SHIFT. It is returned in the span, to allow a tail call. */
    dwell_span (*begin_scope)(uint64_t place);
    void (*end_scope)(dwell_span scope);
    /* Numbers requests through the whole recording. 0 once that has ended. */
    uint64_t (*next_request)(void);
    /* Works even if `start` returned false. */
    struct metric_page *(*find_metric_page)(void);

    /* The rest are there only if the session's version is this library's own. */

    /* Whether events have the processor's ticks, and so can be brief. */
    bool (*uses_ticks)(void);
    /* An id of 0 says that nothing was written or lost, and that `write` has to do it. */
    struct event_stamp (*write_brief)(enum event_kind kind, uint64_t sites, uint64_t request,
                                      uint64_t reference);
};
