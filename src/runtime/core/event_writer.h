/* Numbers, stamps and appends this thread's events; see event_hooks.h. Signal-safe. */
#pragma once

#include "runtime/core/event_hooks.h"
#include "runtime/core/event_ring.h"
#include "runtime/core/metric_page.h"
#include "wire/ticks.h"

uint64_t event_write(const struct event *event);
/* Writes an event that has no data words. False if it was lost. */
bool event_write_word(uint64_t word);
/* Whether so many events, with that much text in all, can be written with no system call. */
bool event_has_room(size_t events, size_t text_length);
void event_count_lost(void);
uint32_t event_add_site(const char *name, size_t length);
dwell_span event_begin_scope(uint64_t place);
void event_end_scope(dwell_span scope);
uint64_t event_next_request(void);
bool event_uses_ticks(void);
struct event_stamp event_write_brief(enum event_kind kind, uint64_t sites, uint64_t request,
                                     uint64_t reference);

/*
 * The writer calls this, with signals blocked, when it has claimed a ring for this thread.
 * event_edges.c defines it to write the stream's first event; the injected library has none.
 */
void event_stream_opened(void);

#define EVENT_WRITER_HOOKS(start_function) \
    { \
        .start = (start_function), .write = event_write, .count_lost = event_count_lost, \
        .add_site = event_add_site, .begin_scope = event_begin_scope, \
        .end_scope = event_end_scope, .next_request = event_next_request, \
        .find_metric_page = metric_page_shared, .uses_ticks = event_uses_ticks, \
        .write_brief = event_write_brief \
    }

/* The fast path for a one-word event. False if the caller must take the slow path. */
static inline bool event_try_word_in(struct thread_ring *ring, uint64_t position, uint64_t word)
{
    if (__builtin_expect(position >= ring->fast_limit || ring->owner != connection_owner(), false))
        return false;
    /*
     * If a signal handler writes after this clock read, the swap fails. So time never steps back.
     */
    struct tick_halves time = ticks_now_in_halves();
    if (__builtin_expect(
            time.high != ring->time_high ||
                !machine_replace(event_ring_word(ring, position), position, word | time.low),
            false))
        return false;
    ring->head = position + 1;
    event_ring_prefetch(ring, position);
    return true;
}

static inline bool event_try_word_at(uint64_t position, uint64_t word)
{
    return event_try_word_in(&event_ring, position, word);
}
