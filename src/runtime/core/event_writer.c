#include "runtime/core/event_writer.h"

#include <errno.h>

enum {
    /* A time word, a number for total order, and the event word. */
    FRAMING_WORDS = 3,
    LOSS_WORDS = FRAMING_WORDS + EVENT_OPERANDS
};

/* The fenced read is slower, and is needed only for an event that follows another thread's. */
static uint64_t read_clock(bool follows_another)
{
    if (event_settings.uses_ticks)
        return follows_another ? ticks_now_in_order() : ticks_now();
    int saved_errno = errno;
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    errno = saved_errno;
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec -
           (uint64_t)connection_attachment.clock_offset_ns;
}

/* The clock is read inside the compare-and-swap loop, so that times rise with the numbers. */
static uint64_t take_order(struct event_area *area, uint64_t *time)
{
    for (uint64_t last = area->order.last;;) {
        *time = read_clock(true);
        if (atomic_compare_exchange_strong(&area->order.last, &last, last + 1))
            return last + 1;
    }
}

/* A local copy of the ring's fields, which the compiler would otherwise reload for each word. */
struct pen {
    uint64_t *words;
    uint64_t mask;
    uint64_t position;
};

static inline bool put(struct pen *pen, uint64_t word)
{
    uint64_t position = pen->position++;
    return machine_replace(&pen->words[position & pen->mask], position, word);
}

static inline bool put_data(struct pen *pen, uint64_t value)
{
    return put(pen, DATA_WORD | (value & ~EVENT_WORD));
}

__attribute__((always_inline)) static inline bool put_text(struct pen *pen, const char *text,
                                                           size_t length)
{
    uint64_t bytes = 0;
    for (; length > BYTES_IN_WORD; text += BYTES_IN_WORD, length -= BYTES_IN_WORD) {
        __builtin_memcpy(&bytes, text, sizeof bytes);
        if (!put_data(pen, bytes << 8 >> 8))
            return false;
    }
    bytes = 0;
    for (size_t i = 0; i < length; i++)
        bytes |= (uint64_t)(uint8_t)text[i] << 8 * i;
    return !length || put_data(pen, bytes);
}

static inline bool put_details(struct pen *pen, const struct event *event)
{
    if (!put_text(pen, event->name, event->name_length) ||
        !put_text(pen, event->text, event->text_length))
        return false;
    for (int i = 0; i < EVENT_OPERANDS; i++)
        if (!put_data(pen, event->operands[i]))
            return false;
    return true;
}

/*
 * Returns the event's id, or 0 if a signal handler wrote first. The recorder skips the stray words.
 */
static uint64_t try_append(struct event_area *area, uint64_t word, const struct event *details,
                           size_t count)
{
    struct ring_words last = event_ring_last_generation(&event_ring);
    struct pen pen = {.words = last.words, .mask = last.mask, .position = event_ring.head};
    if (pen.position + count > event_ring.limit)
        return 0;
    uint64_t time = 0;
    /* Values become part of the next event, and take no number of their own. */
    uint64_t order = event_settings.has_total_order;
    if (area && order && !word_has_kind(word, EVENT_VALUES))
        order = take_order(area, &time);
    else
        time =
            read_clock(details && details->operands[OPERAND_REFERENCE] &&
                       event_id_stream(details->operands[OPERAND_REFERENCE]) != event_ring.stream);
    if (time >> 32 != event_ring.time_high) {
        if (!put(&pen, TIME_WORD | time >> 32))
            return 0;
        event_ring.time_high = time >> 32;
    }
    if ((details && !put_details(&pen, details)) || (order && !put_data(&pen, order)) ||
        !put(&pen, word | (uint32_t)time))
        return 0;
    event_ring.head = pen.position;
    return event_id(event_ring.stream, pen.position);
}

static void report_loss(struct event_area *area)
{
    const struct event_ring_header *header = event_ring_header();
    uint64_t lost = header->lost;
    struct event loss = {
        .operands = {[OPERAND_NUMBER] = lost, [OPERAND_REFERENCE] = header->lost_ends}};
    if (try_append(area, event_word(EVENT_LOST, 0), &loss, LOSS_WORDS))
        event_ring.reported_lost = lost;
}

static bool open_stream(struct session *session)
{
    for (;;) {
        uint64_t blocked = machine_block_signals();
        bool is_new = !event_ring_stream() && event_ring_claim(session);
        if (is_new)
            event_stream_opened();
        machine_restore_signals(blocked);
        if (event_ring_stream())
            return true;
        if (!event_settings.waits_when_full || !extents_are_closing(session) ||
            !event_ring_wait(session))
            return false;
    }
}

void event_count_lost(void)
{
    if (event_ring_stream()) {
        event_ring_header()->lost++;
        event_ring.fast_limit = 0;
    } else {
        connection_count_lost_event();
    }
}

__attribute__((noinline)) static uint64_t append(uint64_t word, const struct event *details)
{
    size_t count = FRAMING_WORDS;
    if (details)
        count += words_for_text(details->name_length) + words_for_text(details->text_length) +
                 EVENT_OPERANDS;
    /* With words prepared and no loss to report, nothing has to be asked of the session. */
    uint64_t written = event_ring.head + count <= event_ring.fast_limit &&
                               count <= longest_event_in(event_ring.mask + 1) && event_ring_stream()
                           ? try_append(NULL, word, details, count)
                           : 0;
    if (written)
        return written;
    struct session *session = connection_session();
    while (session && (event_ring_stream() || open_stream(session)) &&
           event_ring_make_room(session, LOSS_WORDS + count)) {
        if (event_ring_header()->lost != event_ring.reported_lost) {
            report_loss(&session->events);
            continue;
        }
        event_ring.fast_limit = event_uses_ticks() ? event_ring.limit : 0;
        uint64_t id = try_append(&session->events, word, details, count);
        if (id)
            return id;
    }
    if (word_has_kind(word, EVENT_SCOPE_END) && event_ring_stream())
        event_ring_header()->lost_ends++;
    /* The caller retries an EVENT_CALL_ENDS_LOST until it is written, so it is not a loss. */
    if (!word_has_kind(word, EVENT_CALL_ENDS_LOST))
        event_count_lost();
    return 0;
}

bool event_has_room(size_t events, size_t text_length)
{
    size_t count = events * (FRAMING_WORDS + EVENT_OPERANDS + 1) + words_for_text(text_length);
    return event_ring.head + count <= event_ring.fast_limit &&
           count <= longest_event_in(event_ring.mask + 1) && event_ring_stream();
}

uint64_t event_write(const struct event *event)
{
    bool ends_foreign_span =
        event->kind == EVENT_SPAN_END &&
        event_id_stream(event->operands[OPERAND_REFERENCE]) != event_ring.stream;
    uint64_t id = append(
        event_word(event->kind, event->name_length | event->text_length << TEXT_LENGTH_SHIFT),
        event);
    if (id && ends_foreign_span && !event_ring_header()->ends_foreign_spans)
        event_ring_header()->ends_foreign_spans = true;
    return id;
}

bool event_uses_ticks(void)
{
    return event_settings.uses_ticks && !event_settings.has_total_order;
}

struct event_stamp event_write_brief(enum event_kind kind, uint64_t sites, uint64_t request,
                                     uint64_t reference)
{
    struct ring_words last = event_ring_last_generation(&event_ring);
    struct pen pen = {.words = last.words, .mask = last.mask, .position = event_ring.head};
    bool has_data = sites | request;
    uint64_t id = event_id(event_ring.stream, pen.position + (has_data ? BRIEF_WORDS : 1));
    uint64_t distance = reference ? id - reference : 0;
    if (pen.position + BRIEF_WORDS > event_ring.fast_limit ||
        event_ring.owner != connection_owner() || distance >= BRIEF_DISTANCES ||
        (reference && event_id_stream(reference) != event_ring.stream))
        return (struct event_stamp){0};
    uint64_t word = event_word(BRIEF_KIND, distance << BRIEF_DISTANCE_SHIFT |
                                               (has_data ? BRIEF_HAS_DATA : 0) | kind);
    struct tick_halves time = ticks_now_in_halves();
    if (time.high != event_ring.time_high ||
        (has_data && !(put_data(&pen, request) && put_data(&pen, sites))) ||
        !put(&pen, word | time.low))
        return (struct event_stamp){0};
    event_ring.head = pen.position;
    event_ring_prefetch(&event_ring, pen.position);
    return (struct event_stamp){.id = id, .ticks = time.high << 32 | time.low};
}

bool event_write_word(uint64_t word)
{
    return append(word, NULL) != 0;
}

uint32_t event_add_site(const char *name, size_t length)
{
    struct session *session = connection_session();
    if (!session || session->events.site_space_used >= connection_layout.sites_size)
        return 0;
    /* Each name is preceded by a zero byte, which terminates the previous name. */
    uint64_t site = atomic_fetch_add(&session->events.site_space_used, length + 1) + 1;
    if (site >= connection_layout.sites_size || length >= connection_layout.sites_size - site)
        return 0;
    /* The page is mapped only for this write, to save address space. */
    size_t in_page = site % SESSION_PAGE;
    char *page = connection_map(connection_layout.sites + site - in_page, in_page + length + 1);
    if (!page)
        return 0;
    machine_copy(page + in_page, name, length);
    SYSTEM_CALL(munmap, page, in_page + length + 1);
    return (uint32_t)site;
}

__attribute__((noinline)) static dwell_span begin_slowly(uint64_t place)
{
    uint64_t id = append(event_word(EVENT_SCOPE_BEGIN, place >> PLACE_SHIFT), NULL);
    return (dwell_span){.id = event_id_stream(id), .place = place};
}

/* A scope's id is the stream that has its beginning, or 0 if that was lost. */
dwell_span event_begin_scope(uint64_t place)
{
    if (event_try_word_at(event_ring.head, event_word(EVENT_SCOPE_BEGIN, place >> PLACE_SHIFT)))
        return (dwell_span){.id = event_ring.stream, .place = place};
    return begin_slowly(place);
}

void event_end_scope(dwell_span scope)
{
    uint64_t word = event_word(EVENT_SCOPE_END, scope.place >> PLACE_SHIFT);
    /* A scope from another stream began before a fork. Only the parent ends it. */
    if (__builtin_expect(!scope.id, false))
        event_count_lost();
    else if (__builtin_expect(scope.id == event_ring.stream, true) &&
             !event_try_word_at(event_ring.head, word))
        append(word, NULL);
}

uint64_t event_next_request(void)
{
    struct session *session = connection_session();
    return session ? ++session->events.requests.last : 0;
}
