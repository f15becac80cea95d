/*
 * Names and notes repeat, so each is sent to the recorder once, as a site, and events give its
 * number. A request's log points at the copy that is kept here.
 *
 * A text is learnt when it is seen again, so ids and other texts that come once take no room. It is
 * found by its address if that is the usual one, and otherwise by a hash; either way its bytes are
 * compared, unless they are constants of the main program, which can neither change nor be
 * unloaded. Nothing is ever removed, so there is no lock. When the space is full, new texts are
 * sent whole. Signal-safe.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct known_text {
    const char *_Atomic constant; /* where the main program has it, or NULL */
    uint32_t site;
    uint32_t length;
    char bytes[];
};

enum {
    KNOWN_TEXT_SLOT_BITS = 11,
    KNOWN_TEXT_UNITS = 1 << 14, /* of 8 bytes */
};

/* Its place in `known_text_space`. 0 is none. */
typedef uint16_t known_text_id;

#define KNOWN_EMPTY_TEXT ((known_text_id)1)

#pragma GCC visibility push(hidden)
extern uint64_t known_text_space[KNOWN_TEXT_UNITS];
extern _Atomic known_text_id known_texts_by_address[1 << KNOWN_TEXT_SLOT_BITS];
#pragma GCC visibility pop

static inline const struct known_text *known_text_at(known_text_id id)
{
    return (const struct known_text *)&known_text_space[id];
}

static inline size_t known_text_slot(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15U >> (64 - KNOWN_TEXT_SLOT_BITS);
}

known_text_id known_text_find_by_hash(const char *text);

/* Only while `writes_briefly`. NULL counts as empty. */
static inline known_text_id known_text_find(const char *text)
{
    if (!text)
        return KNOWN_EMPTY_TEXT;
    known_text_id usual = atomic_load_explicit(
        &known_texts_by_address[known_text_slot((uintptr_t)text)], memory_order_acquire);
    const struct known_text *known = known_text_at(usual);
    bool is_usual = atomic_load_explicit(&known->constant, memory_order_relaxed) == text ||
                    (usual && strcmp(known->bytes, text) == 0);
    return is_usual ? usual : known_text_find_by_hash(text);
}
