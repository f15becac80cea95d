#include "runtime/core/extents.h"

enum {
    /* Rings that have grown take at most one part in this many of `ulimit -v`, all together. */
    GROWTH_SHARE = 16,
    /* One part in this many of the pool is kept for first rings, so that new threads get one. */
    RESERVE_SHARE = 4,
};

static _Atomic uint64_t grown_bytes;

static uint32_t table_size(const struct session *session)
{
    uint32_t count = session->extent_count;
    return count < connection_layout.extent_capacity ? count : connection_layout.extent_capacity;
}

/*
 * These two return an index in the table, or MAX_EXTENTS. `claim` is a table word with no offset.
 */
static uint32_t take_free(struct session *session, uint64_t claim)
{
    for (uint32_t index = 0, count = table_size(session); index < count; index++) {
        uint64_t extent = atomic_load_explicit(&session->extents[index], memory_order_relaxed);
        if ((extent ^ extent_freed(claim)) <= UINT32_MAX &&
            atomic_compare_exchange_strong(&session->extents[index], &extent, extent | claim))
            return index;
    }
    return MAX_EXTENTS;
}

static uint32_t add_to_pool(struct session *session, uint64_t claim)
{
    uint64_t size = extent_room(extent_capacity(claim));
    uint64_t offset = session->pool_used;
    uint64_t end = connection_layout.size;
    if (extent_capacity(claim) > SMALLEST_EXTENT)
        end -= end / RESERVE_SHARE;
    do {
        if (offset + size > end || session->extent_count >= connection_layout.extent_capacity)
            return MAX_EXTENTS;
    } while (!atomic_compare_exchange_weak(&session->pool_used, &offset, offset + size));
    uint32_t index = session->extent_count++;
    if (index >= connection_layout.extent_capacity)
        return MAX_EXTENTS;
    session->extents[index] = claim | extent_new(offset, extent_capacity(claim));
    return index;
}

bool extent_claim(struct session *session, enum extent_use use, uint32_t capacity,
                  struct extent_view *view)
{
    if (capacity > SMALLEST_EXTENT &&
        grown_bytes + capacity > connection_address_space_limit() / GROWTH_SHARE)
        return false;
    uint64_t claim =
        extent_claimed(extent_new(0, capacity), use, (uint32_t)(connection_owner() >> 32));
    uint32_t index = take_free(session, claim);
    if (index == MAX_EXTENTS && (index = add_to_pool(session, claim)) == MAX_EXTENTS)
        return false;
    uint64_t extent = session->extents[index];
    if (extent_capacity(extent) != capacity || !extent_is_in_pool(extent, &connection_layout))
        return false;
    void *header = connection_map(extent_offset(extent), EXTENT_HEADER + (size_t)capacity);
    if (!header) {
        session->extents[index] = extent_freed(extent);
        return false;
    }
    grown_bytes += capacity > SMALLEST_EXTENT ? capacity : 0;
    *view = (struct extent_view){.header = header, .index = index, .capacity = capacity};
    return true;
}

void extent_close(const struct extent_view *view)
{
    struct session *session = connection_session();
    if (session && view->header)
        session->extents[view->index] |= EXTENT_CLOSED;
}

void extent_unmap(struct extent_view *view)
{
    if (!view->header)
        return;
    SYSTEM_CALL(munmap, view->header, EXTENT_HEADER + (size_t)view->capacity);
    grown_bytes -= view->capacity > SMALLEST_EXTENT ? view->capacity : 0;
    *view = (struct extent_view){0};
}

bool extents_are_closing(const struct session *session)
{
    bool any_closed = false;
    for (uint32_t index = 0, count = table_size(session); index < count; index++) {
        uint64_t extent = session->extents[index];
        /* In a table that was written over, a word may look closed and never be freed. */
        if (extent && !extent_is_in_pool(extent, &connection_layout))
            return false;
        any_closed |= (extent & EXTENT_CLOSED) != 0;
    }
    return any_closed;
}

bool extent_is_listed(const struct session *session, const struct extent_view *view,
                      enum extent_use use)
{
    uint64_t extent = session->extents[view->index];
    return view->index < table_size(session) && extent_use(extent) == use &&
           extent_pid(extent) == connection_owner() >> 32 &&
           extent_capacity(extent) == view->capacity &&
           extent_is_in_pool(extent, &connection_layout);
}
