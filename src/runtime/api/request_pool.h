/*
 * The requests that are open. Their slots are reused but never unmapped, so a stale handle can be
 * detected safely. The pool is empty in a forked child, as the parent ends those requests.
 */
#pragma once

#include "runtime/api/request_log.h"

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
    int64_t begin_ns;
    uint64_t begin_event;
    uint64_t last_event; /* what the next thread that switches to it is ordered after */
    struct request_log log;
};

/* Takes a free request, with an empty log and no handle yet. NULL if too many are open. */
struct request *request_take(void);
/* Gives a request an id by which request_find finds it. A part has its request's id instead. */
uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void));
/* Gives it a handle, by which other threads can lock it. */
request_handle request_publish(struct request *request);
/* NULL if it has ended, or if this is a signal handler that interrupted a holder of a lock. */
struct request *request_lock(request_handle handle);
void request_unlock(struct request *request);
/* The handle in that id's bucket. The caller must lock it and check the id. */
request_handle request_find(uint64_t id);
bool request_is_live(request_handle handle);
/* Invalidates its handle and unlocks it. Only the caller has it then, until request_give_back. */
void request_withdraw(struct request *request);
void request_give_back(struct request *request);

static inline void request_unlock_pointee(struct request **request)
{
    if (*request)
        request_unlock(*request);
}

#define LOCKED __attribute__((cleanup(request_unlock_pointee)))
