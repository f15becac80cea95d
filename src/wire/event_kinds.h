/*
 * What an event can be. Rings and recordings both hold these numbers, so none may change.
 * A ring has room for kinds up to 63, and a recording for any number.
 */
#pragma once

#include <stdint.h>

enum event_kind {
    EVENT_SCOPE_BEGIN = 1,
    EVENT_SCOPE_END = 2,
    EVENT_SPAN_BEGIN = 3,
    EVENT_SPAN_END = 4,
    EVENT_NOTE = 5,
    EVENT_INSTANT = 6,
    EVENT_FLOW_SEND = 7,
    EVENT_FLOW_RECEIVE = 8,
    EVENT_THREAD_CREATE = 9,
    EVENT_THREAD_START = 10,
    EVENT_THREAD_END = 11,
    EVENT_THREAD_JOIN = 12,
    EVENT_FORK = 13,
    EVENT_LOST = 14,
    EVENT_DAMAGE = 15, /* from the recorder: the program wrote over events here */
    EVENT_REQUEST_BEGIN = 16,
    EVENT_REQUEST_END = 17,
    EVENT_REQUEST_SWITCH = 18,
    EVENT_REQUEST_JOIN = 19,
    EVENT_REQUEST_MERGE = 20,
    EVENT_CALL = 21,
    EVENT_RETURN = 22,
    EVENT_UNWOUND = 23,
    EVENT_CALL_INHERITED = 24, /* open in the parent at a fork */
    EVENT_CALL_SUSPEND = 25,
    EVENT_CALL_RESUME = 26,
    EVENT_CALL_ENDS_LOST = 27,
    EVENT_CALLERS = 28,   /* of the call that follows */
    EVENT_VALUES = 29,    /* only in a ring: what the next call or return captured */
    EVENT_GOROUTINE = 30, /* whose events follow in this stream, and on which thread */
    EVENT_KINDS,
};

/*
 * An event that others can refer to has an id: its stream, and a mark that rises within the stream.
 * So a reader knows whether it has passed an event without a table of all those that it has seen.
 */
enum {
    EVENT_MARK_BITS = 36,
    MAX_EVENT_STREAM = (1 << 26) - 1
};

#define EVENT_MARK_MASK ((UINT64_C(1) << EVENT_MARK_BITS) - 1)

static inline uint64_t event_id(uint64_t stream, uint64_t mark)
{
    return stream << EVENT_MARK_BITS | (mark & EVENT_MARK_MASK);
}

static inline uint64_t event_id_stream(uint64_t id)
{
    return id >> EVENT_MARK_BITS;
}
