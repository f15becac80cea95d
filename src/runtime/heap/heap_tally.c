#include "runtime/heap/heap_tally.h"

#include "runtime/core/connection.h"

enum {
    UNREAD_TALLIES = 256
};

static struct heap_tally *tallies;

/*
 * Dummy tallies, for threads that get no shared one. Having several avoids cache-line contention.
 */
static struct heap_tally unread[UNREAD_TALLIES];
static _Atomic uint32_t unread_given;

void heap_tally_start(const struct session *session)
{
    if (session->takes_metrics)
        tallies = connection_map(connection_layout.tallies,
                                 connection_layout.tally_capacity * sizeof *tallies);
}

void heap_tally_stop(void)
{
    if (tallies)
        SYSTEM_CALL(munmap, tallies, connection_layout.tally_capacity * sizeof *tallies);
    tallies = NULL;
}

static struct heap_tally *claim(struct session *session)
{
    uint64_t owner = connection_owner();
    for (uint32_t index = 0; tallies && index < connection_layout.tally_capacity; index++) {
        struct heap_tally *tally = &tallies[index];
        if (tally->owner == owner && tally->is_idle && atomic_exchange(&tally->is_idle, false))
            return tally;
        if (tally->owner || !atomic_compare_exchange_strong(&tally->owner, &(uint64_t){0}, owner))
            continue;
        for (uint32_t used = session->tallies_used; used <= index;)
            atomic_compare_exchange_weak(&session->tallies_used, &used, index + 1);
        return tally;
    }
    connection_report(TROUBLE_NO_HEAP_TALLY);
    return NULL;
}

void heap_tally_attach(void)
{
    if (this_heap.tally)
        return;
    struct session *session = connection_session();
    bool is_read = session && session->takes_metrics;
    this_heap.tally = (is_read ? claim(session) : NULL) ?: &unread[unread_given++ % UNREAD_TALLIES];
}

void heap_tally_release(void)
{
    struct heap_tally *tally = this_heap.tally;
    this_heap.tally = NULL;
    if (tally && tally->owner == connection_owner())
        tally->is_idle = true;
}
