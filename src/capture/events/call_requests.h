/*
 * Turns the calls that rules have hooked (patch/rules.h) into the events of requests and spans.
 * They are the events that libdwell would have written, so no reader needs to know where they came
 * from.
 *
 * It keeps a frame for each open call, to undo at the return what the call
 * began. A request that outlasts its call is found again by a key, such as nginx's pointer to it,
 * or else belongs to its thread.
 */
#pragma once

#include "capture/events/goroutine_labels.h"
#include "patch/module_plan.h"
#include "recording/trace_codec.h"

#define TOO_MANY_NAMES_NOTICE \
    "requests have more than 500 names, and those with further ones are named {other}"

/* What all streams share. Zeroed, it is empty. */
struct call_requests {
    struct map open;      /* by id */
    struct map keyed;     /* a hash of a process and a key, to an id */
    struct map creations; /* the id of an EVENT_THREAD_CREATE, to the request that it was in */
    struct map ended_ns;  /* by id, for requests that have started goroutines */
    struct map suspended; /* the id of an EVENT_CALL_SUSPEND, to its frame */
    struct map names;     /* the hashes of those that count towards the limit */
    struct goroutine_labels goroutines;
    struct buffer text;
    uint64_t request_count;
    uint64_t span_count;
    bool has_too_many_names;
};

struct rule_frame {
    const struct hooked_site *site;
    uint64_t began;    /* the request that ends with this call, or 0 */
    uint64_t span;     /* the id of the event that began it, or 0 */
    uint64_t request;  /* that the call is about */
    uint64_t previous; /* that the stream goes back to, if the call `has_switched` */
    bool has_switched;
    bool is_inherited;
};

/* One stream's. Zeroed, it is in no request. */
struct stream_requests {
    VECTOR(struct rule_frame) frames;
    uint64_t current;
    uint64_t bound; /* begun with no key, and not by a call that is still open */
};

/* The event in the ring that is being read, and where to put what it stands for. */
struct rule_call {
    struct call_requests *shared;
    struct stream_requests *own;
    const struct hooked_site *site;
    struct cursor values; /* see wire/fetches.h */
    pid_t pid;
    uint64_t goroutine;
    int64_t time_ns;
    uint64_t event_id; /* that one event made from this one may have */
    _Atomic uint64_t *last_request;
    /* It gives the event a mark if `fields.mark` is not 0. */
    void (*write)(void *context, enum event_kind kind, struct text name, struct text text,
                  struct trace_fields fields);
    void *context;
};

void call_requests_enter(const struct rule_call *call);
void call_requests_leave(const struct rule_call *call);
/* A call that was open in a goroutine's creator, at the event with that id; or before a fork. */
void call_requests_inherit(const struct rule_call *call, uint64_t creation);
void call_requests_note_creation(const struct rule_call *call);
void call_requests_suspend(const struct rule_call *call);
void call_requests_resume(const struct rule_call *call, uint64_t suspension);
/* The ends of that many open calls were lost, and perhaps that of a request which had no call. */
void call_requests_lose(const struct rule_call *call, uint64_t ends);
void call_requests_deinit(struct call_requests *requests);
