#include "runtime/event_ring.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    /* A short-lived thread touches one page, and a busy one seldom comes here. */
    FIRST_STRETCH = SESSION_PAGE / sizeof(uint64_t),
    LONGEST_STRETCH = 4096,
    NAP_NS = 100000,
};

#ifndef INJECTED
THREAD_LOCAL struct thread_ring event_ring;
#endif
struct event_settings event_settings;

bool event_ring_wait(const struct session *session)
{
    if (!event_settings.waits_when_full || !session_is_live(session))
        return false;
    SYSTEM_CALL(nanosleep, &(struct timespec){.tv_nsec = NAP_NS});
    return true;
}

/* Said again at each stretch, so that a program that wrote over it cannot wait for ever. */
static void announce(struct event_area *area)
{
    struct event_slot *slot = event_ring.slot;
    slot->owner = event_ring.owner;
    slot->prepared = event_ring.limit;
    slot->stream = (uint32_t)event_ring.stream;
    uint32_t index = (uint32_t)(slot - area->slots);
    for (uint32_t used = area->slots_used; used <= index;)
        atomic_compare_exchange_weak(&area->slots_used, &used, index + 1);
}

static void name_thread(struct event_slot *slot)
{
    SYSTEM_CALL(prctl, PR_GET_NAME, slot->thread_name);
}

static struct event_slot *take_slot(struct event_area *area)
{
    for (struct event_slot *slot = area->slots; slot < area->slots + EVENT_SLOTS; slot++)
        if (!slot->owner &&
            atomic_compare_exchange_strong(&slot->owner, &(uint64_t){0}, connection_owner()))
            return slot;
    return NULL;
}

bool event_ring_claim(struct session *session)
{
    struct event_area *area = &session->events;
    struct event_slot *slot = area->last_stream < MAX_EVENT_STREAM ? take_slot(area) : NULL;
    if (!slot)
        return false;
    uint64_t *words = connection_event_ring((uint32_t)(slot - area->slots));
    if (!words) {
        slot->owner = 0;
        return false;
    }
    slot->tid = connection_ring_thread() ?: (uint32_t)(connection_owner() >> 32);
    slot->opened_ns = machine_now_ns();
    name_thread(slot);
    machine_copy(slot->process_name, program_invocation_short_name,
                 strnlen(program_invocation_short_name, sizeof slot->process_name - 1));
    event_ring = (struct thread_ring){
        .owner = connection_owner(),
        .words = words,
        .mask = event_settings.ring_size / sizeof *words - 1,
        .stream = ++area->last_stream & MAX_EVENT_STREAM,
        .slot = slot,
    };
    announce(area);
    return true;
}

/* 0 if the recorder still needs those words. */
static uint64_t next_limit(void)
{
    uint64_t limit = event_ring.limit;
    limit += !limit ? FIRST_STRETCH : limit < LONGEST_STRETCH ? limit : LONGEST_STRETCH;
    uint64_t released = atomic_load_explicit(&event_ring.slot->released, memory_order_acquire);
    return limit - released <= event_ring.mask + 1 ? limit : 0;
}

/* A stretch never wraps around the ring. */
static void prepare_stretch(struct event_area *area)
{
    uint64_t blocked = machine_block_signals();
    uint64_t limit = next_limit();
    if (limit) {
        typedef uint64_t pair __attribute__((vector_size(16)));
        pair *word = (pair *)&event_ring.words[event_ring.limit & event_ring.mask];
        pair positions = {event_ring.limit, event_ring.limit + 1};
        for (uint64_t left = (limit - event_ring.limit) / 2; left; left--, positions += 2)
            *word++ = positions;
        event_ring.limit = limit;
        /* A time word follows, from which the recorder can go on after damage. */
        event_ring.time_high = UINT64_MAX;
        announce(area);
    }
    machine_restore_signals(blocked);
}

bool event_ring_make_room(struct session *session, size_t count)
{
    for (;;) {
        uint64_t head = event_ring.head;
        while (head < event_ring.limit && event_ring.words[head & event_ring.mask] != head)
            head++;
        event_ring.head = head;
        if (head + count <= event_ring.limit)
            return true;
        if (next_limit())
            prepare_stretch(&session->events);
        else if (event_ring_wait(session))
            announce(&session->events);
        else
            return false;
    }
}

void event_ring_close(void)
{
    uint64_t blocked = machine_block_signals();
    if (event_ring_stream()) {
        name_thread(event_ring.slot);
        event_ring.slot->closed = true;
    }
    event_ring = (struct thread_ring){0};
    machine_restore_signals(blocked);
}
