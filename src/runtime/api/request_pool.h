/*
 * The requests that have not ended. Their places are used again but never freed, so a handle that
 * is stale can be told safely. A forked child has none: they are its parent's to end.
 */
#pragma once

#include "runtime/api/request_log.h"

/* A serial number and a place. 0 is none. */
typedef uint64_t request_handle;

/* Marks a handle that cannot end its request. */
#define BORROWED_HANDLE UINT64_C(1)

struct request {
    _Atomic request_handle handle; /* 0 while the place is free */
    atomic_bool is_locked;
    _Atomic uint32_t next_free;
    uint32_t place;
    bool is_part;
    uint64_t id;
    request_handle interrupted; /* by this part */
    const void *holder;         /* the thread on which it last became current */
    int64_t begin_ns;
    uint64_t begin_event;
    uint64_t last_event; /* that the next thread to have it must follow */
    struct request_log log;
};

/* With its log empty, and no handle yet. NULL if too many are open. */
struct request *request_take(void);
/* For one that is no part. */
uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void));
/* Lets others find it. */
request_handle request_publish(struct request *request);
/* NULL if it has ended, or if this is a signal handler that interrupted a holder of a lock. */
struct request *request_lock(request_handle handle);
void request_unlock(struct request *request);
/* The handle of what may be the request with that id. */
request_handle request_find(uint64_t id);
bool request_is_live(request_handle handle);
/* Unlocks it for good: it is then the caller's alone, until it gives it back. */
void request_withdraw(struct request *request);
void request_give_back(struct request *request);

static inline void request_unlock_pointee(struct request **request)
{
    if (*request)
        request_unlock(*request);
}

#define LOCKED __attribute__((cleanup(request_unlock_pointee)))
