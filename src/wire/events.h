/*
 * The rings that threads write events to. A program can link the writer statically and be recorded
 * by a later dwell, so nothing here may change.
 *
 * A ring holds 64-bit words. The writer prepares a stretch by storing each word's position in it,
 * and appends by swapping that position for a word in one instruction. So a signal handler can
 * write at any moment, and no half-written word is left if the process dies.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "wire/event_kinds.h"

enum {
    EVENT_SLOTS = 8192,
    EVENT_SITE_SPACE = 4 << 20,
    MAX_EVENT_NAME = (1 << 10) - 1,
    MAX_EVENT_TEXT = (1 << 15) - 1,
    EVENT_TASK_NAME_SIZE = 16,
};

/*
 * An event is some data words and then an event word, with nothing between them.
 *
 *   data word:   10, then 62 bits: a number, or 7 bytes of text
 *   event word:  11, then the kind (5 bits), an argument (25) and the low half of the time (32)
 *
 * For a scope the argument is the offset of its name among the sites, for a call or its end the
 * id of its site, and there is no data. For
 * other kinds it is the lengths of the name and text, and the data is the name, the text and then
 * the operands. Under total order, a last data word has the event's number.
 */
#define DATA_WORD (UINT64_C(2) << 62)
#define EVENT_WORD (UINT64_C(3) << 62)
/* Of kind 0, and not an event: it has the high half of the times that follow. */
#define TIME_WORD EVENT_WORD

enum {
    WORD_KIND_SHIFT = 57,
    WORD_ARGUMENT_SHIFT = 32,
    TEXT_LENGTH_SHIFT = 10,
    BYTES_IN_WORD = 7,
};

enum event_operand {
    OPERAND_REFERENCE, /* the id of an event that comes before this one */
    OPERAND_REQUEST,
    OPERAND_NUMBER,
    EVENT_OPERANDS,
    OPERAND_THREAD = OPERAND_REQUEST, /* of an EVENT_GOROUTINE */
};

enum {
    MAX_EVENT_WORDS = (MAX_EVENT_NAME + MAX_EVENT_TEXT) / BYTES_IN_WORD + EVENT_OPERANDS + 5
};

static inline uint64_t event_word(enum event_kind kind, uint64_t argument)
{
    return EVENT_WORD | (uint64_t)kind << WORD_KIND_SHIFT | argument << WORD_ARGUMENT_SHIFT;
}

static inline enum event_kind word_kind(uint64_t word)
{
    return word >> WORD_KIND_SHIFT & 0x1f;
}

static inline uint32_t word_argument(uint64_t word)
{
    return word >> WORD_ARGUMENT_SHIFT & 0x1ffffff;
}

static inline bool word_is_of_scope(uint64_t word)
{
    return word_kind(word) == EVENT_SCOPE_BEGIN || word_kind(word) == EVENT_SCOPE_END;
}

static inline bool word_is_of_call(uint64_t word)
{
    return word_kind(word) >= EVENT_CALL && word_kind(word) <= EVENT_CALL_INHERITED;
}

static inline size_t words_for_text(size_t length)
{
    return (length + BYTES_IN_WORD - 1) / BYTES_IN_WORD;
}

struct event_slot {
    _Alignas(64) _Atomic uint64_t owner; /* see ring_owner; 0 if the slot is free */
    _Atomic uint32_t stream;             /* set last, when the rest is ready */
    uint32_t tid;
    _Atomic uint32_t closed;
    _Atomic uint32_t ends_foreign_spans;
    _Atomic uint64_t prepared; /* no word from this position on is ready */
    /* Running totals. An EVENT_LOST repeats them, as its number and its reference. */
    _Atomic uint64_t lost;
    _Atomic uint64_t lost_ends; /* of scopes whose beginning was written */
    int64_t opened_ns;          /* by the kernel's clock */
    char thread_name[EVENT_TASK_NAME_SIZE];
    char process_name[EVENT_TASK_NAME_SIZE];
    _Alignas(64) _Atomic uint64_t released; /* the recorder needs no word before this position */
};

struct event_settings {
    uint64_t ring_size; /* in bytes, a power of two; 0 if events are not recorded */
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
    _Atomic uint32_t slots_used; /* no slot from this one on has ever been claimed */
    _Atomic uint32_t last_stream;
    _Atomic uint64_t site_space_used;
    _Atomic uint64_t lost_without_ring;
    struct event_slot slots[EVENT_SLOTS];
    char sites[EVENT_SITE_SPACE]; /* the names of scopes, each with a terminator */
};
