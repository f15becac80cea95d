#include "runtime/api/request_pool.h"

enum {
    ID_BUCKETS = 2 * REQUEST_SLOTS,
    /* How long to wait for a lock, whose holder may have been lost to a longjmp from a handler. */
    PATIENCE_NS = 2000000000,
};

struct pool {
    _Atomic uint64_t free_list; /* the first free slot, under a change count against ABA */
    _Atomic uint32_t last_slot;
};

/* Only item 0 is used. It is a sparse array so that fork zeroes it, along with the two below. */
static SPARSE_ARRAY(struct pool, SLAB_ITEMS) pools;
static SPARSE_ARRAY(_Atomic uint32_t, ID_BUCKETS) slots_by_id;
request_array request_slots;
static _Atomic uint64_t last_serial;
THREAD_LOCAL volatile bool holds_request_lock;

static uint64_t with_first(uint64_t list, uint32_t slot)
{
    return ((list >> REQUEST_SLOT_BITS) + 1) << REQUEST_SLOT_BITS | slot;
}

struct request *request_take(void)
{
    struct pool *pool = sparse_array_get(&pools, 0);
    if (!pool)
        return NULL;
    for (uint64_t list = pool->free_list; list % REQUEST_SLOTS;) {
        struct request *request = sparse_array_find(&request_slots, list % REQUEST_SLOTS);
        if (request && atomic_compare_exchange_weak(&pool->free_list, &list,
                                                    with_first(list, request->next_free)))
            return request;
    }
    for (uint32_t last = pool->last_slot; last + 1 < REQUEST_SLOTS;) {
        struct request *request = sparse_array_get(&request_slots, last + 1);
        if (!request)
            break;
        if (atomic_compare_exchange_weak(&pool->last_slot, &last, last + 1)) {
            request->slot = last + 1;
            return request;
        }
    }
    return NULL;
}

void request_give_back(struct request *request)
{
    struct pool *pool = pools.slabs[0];
    request_log_reset(&request->log);
    uint64_t list = pool->free_list;
    do
        atomic_store_explicit(&request->next_free, list % REQUEST_SLOTS, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&pool->free_list, &list, with_first(list, request->slot)));
}

uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void))
{
    /* Skips any id whose bucket is still taken by an older request. */
    for (;;) {
        uint64_t id = next_id();
        _Atomic uint32_t *bucket = sparse_array_get(&slots_by_id, id % ID_BUCKETS);
        /* With no memory for the bucket, parts cannot find the request, and count as late. */
        if (!bucket || atomic_compare_exchange_strong(bucket, &(uint32_t){0}, request->slot))
            return id;
    }
}

request_handle request_publish(struct request *request)
{
    request_handle handle = (++last_serial << REQUEST_SLOT_BITS | request->slot) << 1;
    atomic_store_explicit(&request->handle, handle, memory_order_release);
    return handle;
}

request_handle request_find(uint64_t id)
{
    const _Atomic uint32_t *bucket = sparse_array_find(&slots_by_id, id % ID_BUCKETS);
    uint32_t slot = bucket ? *bucket : 0;
    const struct request *request = sparse_array_find(&request_slots, slot);
    return request ? request->handle : 0;
}

bool request_await_lock(struct request *request)
{
    for (int64_t deadline = machine_now_ns() + PATIENCE_NS; machine_now_ns() < deadline;) {
        SYSTEM_CALL(sched_yield);
        if (!atomic_exchange(&request->is_locked, true))
            return true;
    }
    return false;
}

void request_withdraw(struct request *request)
{
    atomic_store_explicit(&request->handle, 0, memory_order_release);
    _Atomic uint32_t *bucket = sparse_array_find(&slots_by_id, request->id % ID_BUCKETS);
    if (bucket && *bucket == request->slot)
        atomic_store_explicit(bucket, 0, memory_order_release);
    request_unlock(request);
}
