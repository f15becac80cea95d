#include "runtime/api/request_pool.h"

#include <pthread.h>

#include "runtime/machine.h"

enum {
    PLACE_BITS = 18,
    PLACES = 1 << PLACE_BITS,
    ID_SLOTS = 2 * PLACES,
    /* A lock is held for an instant, unless a signal handler jumped away from its holder. */
    PATIENCE_NS = 2000000000,
};

static struct pool {
    _Atomic uint64_t free_list; /* a count of its changes, and the first free place */
    _Atomic uint32_t last_place;
    _Atomic uint32_t places_by_id[ID_SLOTS];
    struct request places[PLACES];
} * _Atomic pool;

static _Atomic uint64_t last_serial;
static THREAD_LOCAL volatile bool holds_lock;

static void create_pool(void)
{
    struct pool *created =
        machine_mapped(SYSTEM_CALL(mmap, NULL, sizeof *created, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
    if (created)
        SYSTEM_CALL(madvise, created, sizeof *created, MADV_WIPEONFORK);
    pool = created;
}

static uint64_t with_first(uint64_t list, uint32_t place)
{
    return ((list >> PLACE_BITS) + 1) << PLACE_BITS | place;
}

static uint32_t place_of(const struct request *request)
{
    return (uint32_t)(request - pool->places);
}

struct request *request_take(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!pool && (pthread_once(&once, create_pool) != 0 || !pool))
        return NULL;
    for (uint64_t list = pool->free_list; list % PLACES;) {
        struct request *request = &pool->places[list % PLACES];
        if (atomic_compare_exchange_weak(&pool->free_list, &list,
                                         with_first(list, request->next_free)))
            return request;
    }
    for (uint32_t last = pool->last_place; last + 1 < PLACES;)
        if (atomic_compare_exchange_weak(&pool->last_place, &last, last + 1))
            return &pool->places[last + 1];
    return NULL;
}

void request_give_back(struct request *request)
{
    request_log_reset(&request->log);
    uint64_t list = pool->free_list;
    do
        atomic_store_explicit(&request->next_free, list % PLACES, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&pool->free_list, &list,
                                         with_first(list, place_of(request))));
}

uint64_t request_claim_id(const struct request *request, uint64_t (*next_id)(void))
{
    /* An id is passed over if a request that began long ago still has its slot. */
    for (;;) {
        uint64_t id = next_id();
        if (atomic_compare_exchange_strong(&pool->places_by_id[id % ID_SLOTS], &(uint32_t){0},
                                           place_of(request)))
            return id;
    }
}

request_handle request_publish(struct request *request)
{
    request_handle handle = (++last_serial << PLACE_BITS | place_of(request)) << 1;
    atomic_store_explicit(&request->handle, handle, memory_order_release);
    return handle;
}

static struct request *request_of(request_handle handle)
{
    return &pool->places[(handle >> 1) % PLACES];
}

bool request_is_live(request_handle handle)
{
    return handle && pool && request_of(handle)->handle == (handle & ~BORROWED_HANDLE);
}

request_handle request_find(uint64_t id)
{
    return pool ? pool->places[pool->places_by_id[id % ID_SLOTS]].handle : 0;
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
    if (!request_is_live(handle) || holds_lock)
        return NULL;
    struct request *request = request_of(handle);
    holds_lock = true;
    if (atomic_exchange(&request->is_locked, true) && !await_lock(request)) {
        holds_lock = false;
        return NULL;
    }
    if (request_is_live(handle))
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
    if (!request->is_part)
        atomic_store_explicit(&pool->places_by_id[request->id % ID_SLOTS], 0, memory_order_release);
    request_unlock(request);
}
