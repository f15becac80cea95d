#include "runtime/heap_tally.h"

#include "runtime/connection.h"

THREAD_LOCAL struct heap_tally *heap_tally;
static THREAD_LOCAL struct heap_tally unread;

static struct heap_tally *claim(struct heap_tally_area *area)
{
    uint64_t owner = connection_owner();
    for (uint32_t index = 0; index < HEAP_TALLIES; index++) {
        struct heap_tally *tally = &area->tallies[index];
        if (tally->owner == owner && tally->is_idle && atomic_exchange(&tally->is_idle, false))
            return tally;
        if (tally->owner || !atomic_compare_exchange_strong(&tally->owner, &(uint64_t){0}, owner))
            continue;
        for (uint32_t used = area->used; used <= index;)
            atomic_compare_exchange_weak(&area->used, &used, index + 1);
        return tally;
    }
    connection_report(TROUBLE_NO_HEAP_TALLY);
    return NULL;
}

void heap_tally_attach(void)
{
    if (heap_tally)
        return;
    struct session *session = connection_session();
    bool is_read = session && session->metrics.pages_offset;
    heap_tally = (is_read ? claim(&session->heap_tallies) : NULL) ?: &unread;
}

void heap_tally_release(void)
{
    struct heap_tally *tally = heap_tally;
    heap_tally = NULL;
    if (tally && tally->owner == connection_owner())
        tally->is_idle = true;
}
