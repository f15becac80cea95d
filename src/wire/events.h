/*
 * The event ring: how a thread passes spans, calls and other events to the recorder.
 *
 * The problem. An event must cost little more than a clock read, with no lock or system
 * call. Yet a signal handler can interrupt a write and add events of its own, and the process can
 * be killed between any two instructions. The usual ring, which stores the data and then advances a
 * head index, fails here: a handler that runs between those two steps overwrites the data.
 *
 * The approach. Each thread has its own ring of 64-bit words in shared memory, and there is no
 * shared head index. A word's position counts up from 0 and never wraps; its slot is the position
 * modulo the ring's size. An empty slot holds its own position. The writer prepares slots that way
 * in advance, a stretch at a time, and appends with one compare-and-swap: "if this slot still holds
 * position P, store my word". A written word has one of its top two bits set, so it never looks
 * empty.
 *
 *   position    100     101     102     103     104     105     106     107     108
 *             +-------+-------+-------+-------+-------+-------+-------+-------+-------+
 *   slot      | event | data  | data  | event | event |  105  |  106  |  107  | stale |
 *             +-------+-------+-------+-------+-------+-------+-------+-------+-------+
 *             ^ released                              ^ next write            ^ prepared
 *
 * If a handler took the slot first, the swap fails and the writer starts the event again further
 * on. The event word is written last and commits the data words before it. The recorder scans
 * forward for event words, decodes each event backwards from there, and skips data that belongs to
 * none. It advances `released` to let slots be reused. When the ring is full, the writer drops the
 * event and counts it, or waits under --on-full=wait.
 *
 * Only one thread writes to a ring, so on x86 the swap needs no lock prefix: being a single
 * instruction makes it atomic with respect to that thread's signal handlers.
 *
 * Growth. Most threads write little, so a ring starts small. When it fills, the thread claims a
 * larger extent (extents.h), called the next generation, and continues there without waiting for
 * the recorder. Positions continue across generations:
 *
 *   position  0              later[0].start            later[1].start              prepared
 *             |-- 32 KiB ----|------- 128 KiB ---------|-------- 512 KiB ----------|
 *
 * Ordering. Each of these is stored with release and loaded with acquire, or stronger:
 *
 *   field       stored by   so that the other side sees, or is done with
 *   `stream`    the writer  the rest of the header
 *   `growths`   the writer  `later`
 *   `prepared`  the writer  the positions in the slots, and `growths`: so it is stored after that,
 *                           and loaded before it
 *   a slot      the writer  the event's data words, and the name at its site
 *   `released`  the reader  its reading of the slots, before they are prepared again
 *
 * The reader may load a slot relaxed if it needs nothing but that word. tests/e2e/test_rings.py
 * checks all this, and the record rings of session.h, with ThreadSanitizer.
 *
 * What must stay true:
 * - The writer chooses the position, then reads the clock, then swaps. A handler that writes in
 *   between makes the swap fail, so timestamps never go backwards within a ring.
 * - A handler may grow the ring while the interrupted code is about to swap a slot of the old
 *   generation. That swap must fail, and not fault. So the old generation's prepared slots are
 *   filled in, and it stays mapped until the thread ends.
 * - No event straddles two generations.
 * - The program can overwrite any of this, so the recorder validates all that it reads.
 * - Old programs link this layout statically. See SESSION_SETTING before changing it.
 *
 * The writer is runtime/core/event_writer.c and event_ring.c. The reader is in capture/events/.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "wire/event_kinds.h"
#include "wire/extents.h"

enum {
    MAX_RING_GENERATIONS = 9, /* from SMALLEST_EXTENT to LARGEST_EXTENT */
    WORDS_IN_PAGE = SMALLEST_PAGE / sizeof(uint64_t),
    EVENT_SITE_SPACE = 4 << 20,
    MAX_EVENT_NAME = (1 << 10) - 1,
    MAX_EVENT_TEXT = (1 << 15) - 1,
    EVENT_TASK_NAME_SIZE = 16,
};

/*
 * An event is some data words and then an event word, with nothing between them.
 *
 *   position:    00, then 62 bits: the word is prepared, and not yet written
 *   data word:   10, then 62 bits: a number, or 7 bytes of text
 *   event word:  K1, then the kind's low 5 bits, an argument (25) and the low half of the time (32)
 *
 * K is 1 for the kinds below 32, and 0 for those from 32 to 63. It would be simpler to give data
 * the prefix 01, but unused data is passed over in silence, and text that a faulty program writes
 * over the ring has that prefix. As an event word, such text fails its checks and is reported as
 * damage.
 *
 * For a scope the argument is the offset of its name among the sites, for a call or its end the
 * id of its site, and there is no data. For
 * other kinds it is the lengths of the name and text, and the data is the name, the text and then
 * the operands. Under total order, a last data word has the event's number.
 */
#define DATA_WORD (UINT64_C(2) << 62)
#define EVENT_WORD (UINT64_C(3) << 62)
/* Kind 0 is not an event. It sets the high 32 bits of the timestamps that follow. */
#define TIME_WORD EVENT_WORD

enum {
    WIRE_KINDS = 64,
    WORD_KIND_SHIFT = 57,
    WORD_ARGUMENT_SHIFT = 32,
    TEXT_LENGTH_SHIFT = 10,
    BYTES_IN_WORD = 7,
};

_Static_assert((int)EVENT_KINDS <= WIRE_KINDS, "an event word has 6 bits for the kind");

enum event_operand {
    OPERAND_REFERENCE, /* the id of an event that comes before this one */
    OPERAND_REQUEST,
    OPERAND_NUMBER,
    EVENT_OPERANDS,
    OPERAND_THREAD = OPERAND_REQUEST, /* EVENT_GOROUTINE has a thread id in this slot */
};

enum {
    MAX_EVENT_WORDS = (MAX_EVENT_NAME + MAX_EVENT_TEXT) / BYTES_IN_WORD + EVENT_OPERANDS + 5
};

/*
 * A brief event is a short form for spans, notes and requests whose texts are all among the sites.
 * Its event word has BRIEF_KIND. If it has any text or a request, two data words come first.
 *
 *   data words:  the request; then the sites of a note's text (20 bits), its title, and the name
 *   argument:    the distance back to the event that it refers to (18), BRIEF_HAS_DATA, the kind
 * (6)
 *
 * A span's beginning that has a title stands for a note on that span too, at the same time.
 */
#define BRIEF_KIND ((enum event_kind)(WIRE_KINDS - 1))

enum {
    BRIEF_HAS_DATA = WIRE_KINDS,
    BRIEF_DISTANCE_SHIFT = 7,
    BRIEF_DISTANCES = 1 << 18,
    BRIEF_SITE_BITS = 20,
    BRIEF_SITES = 1 << BRIEF_SITE_BITS,
    BRIEF_WORDS = 3,
};

/* Site 0 is the empty text. */
static inline uint64_t brief_sites(uint64_t name, uint64_t title, uint64_t text)
{
    return (text << BRIEF_SITE_BITS | title) << BRIEF_SITE_BITS | name;
}

/* The top 7 bits of an event word. They rise with the kind, but for the step from 31 to 32. */
static inline uint64_t kind_prefix(enum event_kind kind)
{
    return kind < 32 ? 0x60 | kind : kind;
}

static inline uint64_t event_word(enum event_kind kind, uint64_t argument)
{
    return kind_prefix(kind) << WORD_KIND_SHIFT | argument << WORD_ARGUMENT_SHIFT;
}

/* True also for a time word. */
static inline bool word_is_event(uint64_t word)
{
    return word >> 62 & 1;
}

static inline bool word_is_data(uint64_t word)
{
    return (word & EVENT_WORD) == DATA_WORD;
}

static inline enum event_kind word_kind(uint64_t word)
{
    return word >> WORD_KIND_SHIFT & (word >> 63 ? 0x1f : 0x3f);
}

/* Faster than word_kind, and false for any word that is not an event word. */
static inline bool word_has_kind(uint64_t word, enum event_kind kind)
{
    return word >> WORD_KIND_SHIFT == kind_prefix(kind);
}

static inline uint32_t word_argument(uint64_t word)
{
    return word >> WORD_ARGUMENT_SHIFT & 0x1ffffff;
}

static inline bool word_is_of_scope(uint64_t word)
{
    return word_has_kind(word, EVENT_SCOPE_BEGIN) || word_has_kind(word, EVENT_SCOPE_END);
}

static inline bool word_is_of_call(uint64_t word)
{
    uint64_t prefix = word >> WORD_KIND_SHIFT;
    return prefix >= kind_prefix(EVENT_CALL) && prefix <= kind_prefix(EVENT_CALL_INHERITED);
}

static inline size_t words_for_text(size_t length)
{
    return (length + BYTES_IN_WORD - 1) / BYTES_IN_WORD;
}

/*
 * The most words that an event may have in a generation of that many. The recorder reads an event
 * backwards from its last word, so it keeps this many behind its position.
 */
static inline uint64_t longest_event_in(uint64_t ring_words)
{
    return ring_words / 4;
}

struct ring_generation {
    uint64_t start; /* a position, at the start of a page */
    uint32_t extent;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its cache lines
struct event_ring_header {
    _Atomic uint64_t owner;  /* see ring_owner */
    _Atomic uint32_t stream; /* set last, when the rest is ready */
    uint32_t tid;
    /* Set once this thread has ended a span that another thread began. */
    _Atomic uint32_t ends_foreign_spans;
    _Atomic uint64_t prepared; /* no word from this position on is ready */
    /* Running totals of dropped events. An EVENT_LOST carries them as its number and reference. */
    _Atomic uint64_t lost;
    _Atomic uint64_t lost_ends; /* lost ends of scopes whose beginnings were written */
    int64_t opened_ns;          /* by the kernel's clock */
    char thread_name[EVENT_TASK_NAME_SIZE];
    char process_name[EVENT_TASK_NAME_SIZE];
    _Atomic uint32_t growths; /* how many generations follow the first */
    struct ring_generation later[MAX_RING_GENERATIONS - 1];
    /* The writer's note: `released` + 1 when growth last failed. It retries once that changes. */
    uint64_t growth_refused_at;
    _Alignas(64) _Atomic uint64_t released; /* the recorder needs no word before this position */
};

struct event_settings {
    uint64_t ring_size; /* the most that a ring grows to, in bytes; 0 if events are not recorded */
    bool uses_ticks;    /* the processor's counter, and not clock_gettime */
    bool has_total_order;
    bool waits_when_full;
};

/* A counter that threads contend for has a cache line to itself. */
struct shared_counter {
    _Alignas(64) _Atomic uint64_t last;
};

struct event_area {
    struct shared_counter order;
    struct shared_counter requests;
    struct event_settings settings;
    _Atomic uint32_t last_stream;
    _Atomic uint64_t site_space_used; /* bytes of scope names, each with a terminator */
    _Atomic uint64_t lost_without_ring;
};
