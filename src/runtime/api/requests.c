#include "runtime/api/requests.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime/api/late_join.h"
#include "runtime/api/recorder_link.h"

THREAD_LOCAL struct current_request current_request;

static THREAD_LOCAL bool is_watched;
static _Atomic uint64_t late_joins;
static pthread_key_t exit_key;
static bool has_exit_key;

static request_handle handle_of(const dwell_request *request)
{
    return (uintptr_t)request;
}

static dwell_request *pointer_to(request_handle handle)
{
    return (dwell_request *)(uintptr_t)handle;
}

static uint64_t record(enum event_kind kind, uint64_t id, uint64_t after, const char *name)
{
    if (!is_recorded)
        return 0;
    known_text_id known = writes_briefly ? known_text_find(name) : 0;
    uint64_t written =
        known ? recorder->write_brief(kind, known_text_at(known)->site, id, after).id : 0;
    if (written)
        return written;
    struct event event = named_event(kind, name);
    event.operands[OPERAND_REQUEST] = id;
    event.operands[OPERAND_REFERENCE] = after;
    return recorder->write(&event);
}

static struct request_moment read_both_clocks(void)
{
    int64_t ns = request_clock_ns();
    return (struct request_moment){.time = writes_briefly ? (int64_t)ticks_now() : ns, .ns = ns};
}

static bool is_held_here(request_handle handle)
{
    LOCKED struct request *request = request_lock(handle);
    return request && request->holder == &current_request;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    is_watched = false;
    /* Ending a part makes current what it interrupted. */
    while (is_held_here(current_request.handle))
        dwell_request_end(pointer_to(current_request.handle));
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void watch_for_exit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    static atomic_bool is_kept;
    /* Outside pthread_once: this takes the loader's lock, whose holder may be waiting on `once`. */
    if (!atomic_exchange(&is_kept, true))
        stay_loaded();
    pthread_once(&once, create_exit_key);
    if (has_exit_key)
        pthread_setspecific(exit_key, &is_watched);
    is_watched = true;
    errno = saved_errno;
}

static void make_current(request_handle handle, uint64_t id)
{
    current_request = (struct current_request){.handle = handle & ~BORROWED_HANDLE, .id = id};
    if (handle && !is_watched)
        watch_for_exit();
}

/* DWELL_SCOPE does nothing while dwell_listeners is 0. If it starts recorded, it is always 1. */
static void count_listener(int change)
{
    if (recorder == &late_hooks)
        __atomic_add_fetch(&dwell_listeners, change, __ATOMIC_RELAXED);
}

static uint64_t next_id(void)
{
    return (is_recorded ? recorder->next_request() : 0) ?: ++door.last_request;
}

/* Begins a part of request `id`, or a new request if `id` is 0. */
static dwell_request *begin(const char *name, uint64_t id, uint64_t after)
{
    struct request *request = request_take();
    struct event named = named_event(EVENT_REQUEST_BEGIN, name);
    if (!request || !request_log_begin(&request->log, &named)) {
        if (request)
            request_give_back(request);
        if (is_recorded)
            recorder->count_lost();
        return NULL;
    }
    request->is_part = id != 0;
    request->id = id ?: request_claim_id(request, next_id);
    request->interrupted = id ? current_request.handle : 0;
    request->holder = &current_request;
    request->begin_event = request->last_event =
        record(id ? EVENT_REQUEST_JOIN : EVENT_REQUEST_BEGIN, request->id, after, name);
    request->begin = read_both_clocks();
    count_listener(1);
    id = request->id;
    make_current(request_publish(request), id);
    return pointer_to(current_request.handle);
}

dwell_request *dwell_request_begin(const char *name)
{
    if (request_is_live(current_request.handle))
        return pointer_to(current_request.handle | BORROWED_HANDLE);
    return begin(name, 0, 0);
}

static uint64_t begin_event_of(uint64_t id)
{
    LOCKED struct request *request = request_lock(request_find(id));
    return request && request->id == id ? request->begin_event : 0;
}

dwell_request *dwell_request_join(uint64_t id)
{
    if (request_is_live(current_request.handle) && current_request.id == id)
        return pointer_to(current_request.handle | BORROWED_HANDLE);
    return id ? begin(NULL, id, begin_event_of(id)) : NULL;
}

/* Returns the id of the EVENT_REQUEST_SWITCH, or 0. */
static uint64_t switch_to(request_handle handle)
{
    uint64_t id = 0;
    uint64_t after = 0;
    struct request *next = request_lock(handle);
    if (next) {
        id = next->id;
        after = next->last_event;
        next->holder = &current_request;
        request_unlock(next);
    }
    make_current(next ? handle : 0, id);
    return record(EVENT_REQUEST_SWITCH, id, after, NULL);
}

dwell_request *dwell_request_switch(dwell_request *next)
{
    request_handle previous = handle_of(dwell_request_current());
    if ((handle_of(next) & ~BORROWED_HANDLE) == previous)
        return pointer_to(previous);
    uint64_t event = switch_to(handle_of(next));
    LOCKED struct request *left = request_lock(event ? previous : 0);
    if (left)
        left->last_event = event;
    return pointer_to(previous);
}

static void end_logged_span(struct request_log *log, uint32_t span, int64_t now)
{
    request_log_end_span(log, span, now);
    record_span_end(request_log_at(log, span)->number);
}

static void end_part(struct request *part, bool is_current)
{
    uint64_t last_event = is_current ? switch_to(part->interrupted) : part->last_event;
    LOCKED struct request *request = request_lock(request_find(part->id));
    if (request && request->id == part->id && !request->is_part)
        request_log_merge(&request->log, &part->log, last_event);
    else
        late_joins++;
}

static void end_whole(struct request *request, bool is_current)
{
    if (is_current)
        make_current(0, 0);
    if (is_recorded && request->log.part_count)
        request_log_each (entry, &request->log)
            if (entry->kind == LOGGED_PART && entry->number)
                record(EVENT_REQUEST_MERGE, request->id, entry->number, NULL);
    record(EVENT_REQUEST_END, request->id, request->last_event,
           request_log_at(&request->log, 0)->text);
}

void dwell_request_end(dwell_request *pointer)
{
    request_handle handle = handle_of(pointer);
    struct request *request = handle & BORROWED_HANDLE ? NULL : request_lock(handle);
    if (!request)
        return;
    request_withdraw(request);
    while (request->log.innermost)
        end_logged_span(&request->log, request->log.innermost, request_clock());
    (request->is_part ? end_part : end_whole)(request, handle == current_request.handle);
    request_give_back(request);
    count_listener(-1);
}

dwell_request *dwell_request_current(void)
{
    return request_is_live(current_request.handle) ? pointer_to(current_request.handle) : NULL;
}

uint64_t dwell_request_id(const dwell_request *pointer)
{
    LOCKED struct request *request = request_lock(handle_of(pointer));
    return request ? request->id : 0;
}

bool dwell_request_has_open_span(const dwell_request *pointer)
{
    LOCKED struct request *request = request_lock(handle_of(pointer));
    return request && request->log.open_count;
}

uint64_t dwell_request_late_joins(void)
{
    return late_joins;
}

dwell_timings *dwell_request_timings(dwell_request *pointer)
{
    LOCKED struct request *request = request_lock(handle_of(pointer));
    if (!request)
        return NULL;
    struct request_log *log = &request->log;
    struct request_moment now = read_both_clocks();
    for (uint32_t span = log->innermost; span; span = request_log_at(log, span)->link)
        if (request_log_at(log, span)->is_open && request_log_at(log, span)->ends_on_read)
            end_logged_span(log, span, now.time);
    int saved_errno = errno;
    dwell_timings *timings = request_log_timings(log, request->id, request->begin, now);
    errno = saved_errno;
    return timings;
}

void dwell_timings_free(dwell_timings *timings)
{
    free(timings);
}
