#include "runtime/api/request_pool.h"

#include "runtime/core/sparse_array.h"

enum {
    PLACE_BITS = 18,
    PLACES = 1 << PLACE_BITS,
    ID_SLOTS = 2 * PLACES,
    /* A lock is held for an instant, unless a signal handler jumped away from its holder. */
    PATIENCE_NS = 2000000000,
};

struct pool {
    _Atomic uint64_t free_list; /* a count of its changes, and the first free place */
    _Atomic uint32_t last_place;
};

/* Only its first item is used: as a sparse array, it is emptied in a forked child like the rest. */
static SPARSE_ARRAY(struct pool, CHUNK_ITEMS) pools;
static SPARSE_ARRAY(_Atomic uint32_t, ID_SLOTS) places_by_id;
static SPARSE_ARRAY(struct request, PLACES) places;
static _Atomic uint64_t last_serial;
static THREAD_LOCAL volatile bool holds_lock;

static uint64_t with_first(uint64_t list, uint32_t place)
{
    return ((list >> PLACE_BITS) + 1) << PLACE_BITS | place;
}

struct request *request_take(void)
{
    struct pool *pool = sparse_array_get(&pools, 0);
    if (!pool)
        return NULL;
    for (uint64_t list = pool->free_list; list % PLACES;) {
        struct request *request = sparse_array_find(&places, list % PLACES);
        if (request && atomic_compare_exchange_weak(&pool->free_list, &list,
                                                    with_first(list, request->next_free)))
            return request;
    }
    for (uint32_t last = pool->last_place; last + 1 < PLACES;) {
        struct request *request = sparse_array_get(&places, last + 1);
        if (!request)
            break;
        if (atomic_compare_exchange_weak(&pool->last_place, &last, last + 1)) {
            request->place = last + 1;
            return request;
        }
    }
    return NULL;
}

void request_give_back(struct request *request)
{
    struct pool *pool = pools.chunks[0];
    request_log_reset(&request->log);
    uint64_t list = pool->free_list;
    do
        atomic_store_explicit(&request->next_free, list % PLACES, memory_order_relaxed);
    while (
        !atomic_compare_exchange_weak(&pool->free_list, &list, with_first(list, request->place)));
}

uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void))
{
    /* An id is passed over if a request that began long ago still has its slot. */
    for (;;) {
        uint64_t id = next_id();
        _Atomic uint32_t *slot = sparse_array_get(&places_by_id, id % ID_SLOTS);
        /* With no memory for the slot, parts cannot find the request, and count as late. */
        if (!slot || atomic_compare_exchange_strong(slot, &(uint32_t){0}, request->place))
            return id;
    }
}

request_handle request_publish(struct request *request)
{
    request_handle handle = (++last_serial << PLACE_BITS | request->place) << 1;
    atomic_store_explicit(&request->handle, handle, memory_order_release);
    return handle;
}

/* NULL if the handle is not, and never was, a live one. */
static struct request *request_of(request_handle handle)
{
    return handle ? sparse_array_find(&places, (handle >> 1) % PLACES) : NULL;
}

static bool has_handle(const struct request *request, request_handle handle)
{
    return request && request->handle == (handle & ~BORROWED_HANDLE);
}

bool request_is_live(request_handle handle)
{
    return has_handle(request_of(handle), handle);
}

request_handle request_find(uint64_t id)
{
    const _Atomic uint32_t *slot = sparse_array_find(&places_by_id, id % ID_SLOTS);
    uint32_t place = slot ? *slot : 0;
    const struct request *request = sparse_array_find(&places, place);
    return request ? request->handle : 0;
}

static bool await_lock(struct request *request)
{
    for (int64_t deadline = machine_now_ns() + PATIENCE_NS; machine_now_ns() < deadline;) {
        SYSTEM_CALL(sched_yield);
        if (!atomic_exchange(&request->is_locked, true))
            return true;
    }
    return false;
}

struct request *request_lock(request_handle handle)
{
    struct request *request = request_of(handle);
    if (!has_handle(request, handle) || holds_lock)
        return NULL;
    holds_lock = true;
    if (atomic_exchange(&request->is_locked, true) && !await_lock(request)) {
        holds_lock = false;
        return NULL;
    }
    if (has_handle(request, handle))
        return request;
    request_unlock(request);
    return NULL;
}

void request_unlock(struct request *request)
{
    atomic_store_explicit(&request->is_locked, false, memory_order_release);
    holds_lock = false;
}

void request_withdraw(struct request *request)
{
    atomic_store_explicit(&request->handle, 0, memory_order_release);
    _Atomic uint32_t *slot = sparse_array_find(&places_by_id, request->id % ID_SLOTS);
    if (slot && *slot == request->place)
        atomic_store_explicit(slot, 0, memory_order_release);
    request_unlock(request);
}
