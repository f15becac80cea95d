#include "runtime/core/event_ring.h"

#include <sys/mman.h>
#include <sys/prctl.h>

enum {
    STRETCHES_IN_RING = 8,
    NAP_NS = 100000,
    POPULATE_FOR_WRITING = 23, /* MADV_POPULATE_WRITE, which kernels before 5.14 refuse */
};

/*
 * The generations after the first. This is not in TLS, which glibc takes out of the thread's stack.
 */
struct ring_growth {
    uint32_t count;
    struct later_generation {
        uint64_t start;
        struct extent_view view;
    } generations[MAX_RING_GENERATIONS - 1];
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

/*
 * Publishes the ring's state in its header. This is repeated at each stretch, so that a header
 * which the program has overwritten is repaired, and the writer does not wait for ever.
 * Plain fields are written only if they differ, as the recorder may be reading them.
 */
static void announce(const struct thread_ring *ring)
{
    struct event_ring_header *header = ring->first.header;
    uint32_t growths = ring->growth ? ring->growth->count : 0;
    for (uint32_t i = 0; i < growths; i++) {
        const struct later_generation *own = &ring->growth->generations[i];
        if (header->later[i].start != own->start || header->later[i].extent != own->view.index)
            header->later[i] = (struct ring_generation){own->start, own->view.index};
    }
    if (header->tid != ring->tid)
        header->tid = ring->tid;
    /* The recorder reads these in the opposite order. */
    atomic_store_explicit(&header->growths, growths, memory_order_release);
    atomic_store_explicit(&header->prepared, ring->limit, memory_order_release);
    atomic_store_explicit(&header->owner, ring->owner, memory_order_release);
    atomic_store_explicit(&header->stream, ring->stream, memory_order_release);
}

static void name_thread(struct event_ring_header *header)
{
    SYSTEM_CALL(prctl, PR_GET_NAME, header->thread_name);
}

bool event_ring_claim(struct session *session)
{
    struct extent_view view;
    if (session->events.last_stream >= MAX_EVENT_STREAM ||
        !extent_claim(session, EXTENT_EVENTS, SMALLEST_EXTENT, &view))
        return false;
    struct event_ring_header *header = view.header;
    header->opened_ns = connection_now_ns();
    name_thread(header);
    machine_copy(header->process_name, connection_program_name, sizeof header->process_name);
    event_ring = (struct thread_ring){
        .owner = connection_owner(),
        .words = extent_view_bytes(&view),
        .mask = view.capacity / sizeof(uint64_t) - 1,
        .stream = ++session->events.last_stream & MAX_EVENT_STREAM,
        .tid = connection_ring_thread() ?: (uint32_t)(connection_owner() >> 32),
        .first = view,
    };
    announce(&event_ring);
    return true;
}

/* Where the next stretch would end. Stretches are aligned, so none wraps around the ring. */
static uint64_t next_limit(const struct thread_ring *ring)
{
    uint64_t stretch = (ring->mask + 1) / STRETCHES_IN_RING;
    stretch = stretch < LONGEST_STRETCH ? stretch : LONGEST_STRETCH;
    return (ring->limit & -stretch) + stretch;
}

enum next_step {
    STEP_PREPARE,
    STEP_GROW,
    STEP_WAIT, /* for the recorder to release words */
    STEP_DROP, /* the event is too long for this generation, and there can be no other now */
};

static enum next_step choose_step(const struct thread_ring *ring, size_t count)
{
    const struct event_ring_header *header = ring->first.header;
    uint64_t released = atomic_load_explicit(&header->released, memory_order_acquire);
    uint64_t most_words = event_settings.ring_size / sizeof(uint64_t);
    uint64_t words = ring->mask + 1;
    uint64_t start = ring->growth ? ring->growth->generations[ring->growth->count - 1].start : 0;
    uint64_t limit = next_limit(ring);
    if (limit - released > most_words)
        return STEP_WAIT;
    bool is_too_long = count > longest_event_in(words);
    if (!is_too_long && limit - (released > start ? released : start) <= words)
        return STEP_PREPARE;
    if (words < most_words && header->growth_refused_at != released + 1)
        return STEP_GROW;
    return is_too_long ? STEP_DROP : STEP_WAIT;
}

static void prepare_stretch(struct thread_ring *ring)
{
    typedef uint64_t pair __attribute__((vector_size(16)));
    uint64_t limit = next_limit(ring);
    pair *word = (pair *)event_ring_word(ring, ring->limit);
    /* On the first lap its pages are new. One call maps them faster than a fault for each. */
    if (ring->growth &&
        limit - ring->growth->generations[ring->growth->count - 1].start <= ring->mask + 1)
        SYSTEM_CALL(madvise, word, (limit - ring->limit) * sizeof(uint64_t), POPULATE_FOR_WRITING);
    pair positions = {ring->limit, ring->limit + 1};
    for (uint64_t left = (limit - ring->limit) / 2; left; left--, positions += 2)
        *word++ = positions;
    ring->limit = limit;
    /* Forces a time word, from which the recorder can resynchronise after damage. */
    ring->time_high = UINT64_MAX;
    announce(ring);
}

static void find_head(struct thread_ring *ring)
{
    uint64_t head = ring->head;
    while (head < ring->limit && *event_ring_word(ring, head) != head)
        head++;
    ring->head = head;
}

static bool grow(struct session *session, struct thread_ring *ring)
{
    uint64_t capacity = (ring->mask + 1) * sizeof(uint64_t) * RING_GROWTH;
    capacity = capacity < event_settings.ring_size ? capacity : event_settings.ring_size;
    struct ring_growth *growth = ring->growth ?: machine_map_private(sizeof *growth);
    if (!growth || growth->count == MAX_RING_GENERATIONS - 1)
        return false;
    struct later_generation *next = &growth->generations[growth->count];
    if (!extent_claim(session, EXTENT_MORE_EVENTS, (uint32_t)capacity, &next->view)) {
        if (!ring->growth)
            SYSTEM_CALL(munmap, growth, sizeof *growth);
        return false;
    }
    /* Fill the old generation's empty slots. The recorder skips data words with no event word. */
    for (find_head(ring); ring->head < ring->limit; ring->head++)
        __atomic_store_n(event_ring_word(ring, ring->head), DATA_WORD, __ATOMIC_RELAXED);
    next->start = ring->limit;
    growth->count++;
    ring->growth = growth;
    ring->words = extent_view_bytes(&next->view);
    ring->mask = capacity / sizeof(uint64_t) - 1;
    return true;
}

/* A signal handler may have made room since the caller looked, so the step is chosen again. */
static void extend(struct session *session, struct thread_ring *ring, size_t count)
{
    struct event_ring_header *header = ring->first.header;
    uint64_t blocked = machine_block_signals();
    enum next_step step = choose_step(ring, count);
    if (step == STEP_PREPARE)
        prepare_stretch(ring);
    else if (step == STEP_GROW && !grow(session, ring))
        header->growth_refused_at = header->released + 1;
    machine_restore_signals(blocked);
}

/* Blocks signals, or we could overwrite what a signal handler announces with older values. */
static void announce_again(const struct thread_ring *ring)
{
    uint64_t blocked = machine_block_signals();
    announce(ring);
    machine_restore_signals(blocked);
}

/* The recorder finds a ring through the table of extents. It never reads one that is not there. */
static bool can_be_found(const struct session *session, const struct thread_ring *ring)
{
    for (uint32_t i = 0; ring->growth && i < ring->growth->count; i++)
        if (!extent_is_listed(session, &ring->growth->generations[i].view, EXTENT_MORE_EVENTS))
            return false;
    return extent_is_listed(session, &ring->first, EXTENT_EVENTS);
}

bool event_ring_make_room(struct session *session, size_t count)
{
    struct thread_ring *ring = &event_ring;
    for (;;) {
        find_head(ring);
        if (ring->head + count <= ring->limit && count <= longest_event_in(ring->mask + 1))
            return true;
        enum next_step step = choose_step(ring, count);
        if (step == STEP_PREPARE || step == STEP_GROW)
            extend(session, ring, count);
        else if (step == STEP_WAIT && can_be_found(session, ring) && event_ring_wait(session))
            announce_again(ring);
        else
            return false;
    }
}

void event_ring_unmap(struct thread_ring *ring)
{
    extent_unmap(&ring->first);
    for (uint32_t i = 0; ring->growth && i < ring->growth->count; i++)
        extent_unmap(&ring->growth->generations[i].view);
    if (ring->growth)
        SYSTEM_CALL(munmap, ring->growth, sizeof *ring->growth);
    *ring = (struct thread_ring){0};
}

void event_ring_close(void)
{
    uint64_t blocked = machine_block_signals();
    if (event_ring_stream()) {
        name_thread(event_ring_header());
        extent_close(&event_ring.first);
    }
    event_ring_unmap(&event_ring);
    machine_restore_signals(blocked);
}
