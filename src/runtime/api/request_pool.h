/*
 * The requests that are open. Their slots are reused but never unmapped, so a stale handle can be
 * detected safely. The pool is empty in a forked child, as the parent ends those requests.
 */
#pragma once

#include "runtime/api/request_log.h"
#include "runtime/core/sparse_array.h"

enum {
    REQUEST_SLOT_BITS = 18,
    REQUEST_SLOTS = 1 << REQUEST_SLOT_BITS,
};

/* A serial number, a slot's index, and the BORROWED_HANDLE bit. 0 is none. */
typedef uint64_t request_handle;

/* Marks a handle that cannot end its request. */
#define BORROWED_HANDLE UINT64_C(1)

struct request {
    _Atomic request_handle handle; /* 0 while the slot is free */
    atomic_bool is_locked;
    _Atomic uint32_t next_free;
    uint32_t slot;
    bool is_part;
    uint64_t id;
    request_handle interrupted; /* for a part: the request that was current when it began */
    const void *holder;         /* the thread on which it last became current */
    struct request_moment begin;
    uint64_t begin_event;
    uint64_t last_event; /* what the next thread that switches to it is ordered after */
    struct request_log log;
};

typedef SPARSE_ARRAY(struct request, REQUEST_SLOTS) request_array;

#pragma GCC visibility push(hidden)
extern request_array request_slots;
extern THREAD_LOCAL volatile bool holds_request_lock;
#pragma GCC visibility pop

/* Takes a free request, with an empty log and no handle yet. NULL if too many are open. */
struct request *request_take(void);
/* Gives a request an id by which request_find finds it. A part has its request's id instead. */
uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void));
/* Gives it a handle, by which other threads can lock it. */
request_handle request_publish(struct request *request);
bool request_await_lock(struct request *request);
/* The handle in that id's bucket. The caller must lock it and check the id. */
request_handle request_find(uint64_t id);
/* Invalidates its handle and unlocks it. Only the caller has it then, until request_give_back. */
void request_withdraw(struct request *request);
void request_give_back(struct request *request);

/* NULL if the handle is not, and never was, a live one. */
static inline struct request *request_of(request_handle handle)
{
    return handle ? sparse_array_find(&request_slots, (handle >> 1) % REQUEST_SLOTS) : NULL;
}

static inline bool request_has_handle(const struct request *request, request_handle handle)
{
    return request && request->handle == (handle & ~BORROWED_HANDLE);
}

static inline bool request_is_live(request_handle handle)
{
    return request_has_handle(request_of(handle), handle);
}

static inline void request_unlock(struct request *request)
{
    atomic_store_explicit(&request->is_locked, false, memory_order_release);
    holds_request_lock = false;
}

/* NULL if it has ended, or if this is a signal handler that interrupted a holder of a lock. */
__attribute__((always_inline)) static inline struct request *request_lock(request_handle handle)
{
    struct request *request = request_of(handle);
    if (!request_has_handle(request, handle) || holds_request_lock)
        return NULL;
    holds_request_lock = true;
    if (atomic_exchange(&request->is_locked, true) && !request_await_lock(request)) {
        holds_request_lock = false;
        return NULL;
    }
    if (request_has_handle(request, handle))
        return request;
    request_unlock(request);
    return NULL;
}

static inline void request_unlock_pointee(struct request **request)
{
    if (*request)
        request_unlock(*request);
}

#define LOCKED __attribute__((cleanup(request_unlock_pointee)))
