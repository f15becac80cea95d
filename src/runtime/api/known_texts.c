#include "runtime/api/known_texts.h"

#include <link.h>
#include <sys/auxv.h>

#include "runtime/api/recorder_link.h"
#include "runtime/core/machine.h"

enum {
    SLOTS = 1 << KNOWN_TEXT_SLOT_BITS,
    PROBES = 4,
    /* Threads share the tables, so only one search in this many writes a hint to them. */
    HINT_RARITY_BITS = 3,
};

uint64_t known_text_space[KNOWN_TEXT_UNITS];
_Atomic known_text_id known_texts_by_address[SLOTS];

static _Atomic known_text_id by_hash[SLOTS + PROBES];
static _Atomic uint32_t seen_hashes[SLOTS];
/* The empty text is the zeroes of the three units from KNOWN_EMPTY_TEXT. */
static _Atomic uint32_t units_used = KNOWN_EMPTY_TEXT + 3;
static THREAD_LOCAL uint32_t dice;

static uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    for (uint64_t word; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        __builtin_memcpy(&word, text, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * 0xbf58476d1ce4e5b9U;
    }
    while (length--)
        hash = hash * 257 + (uint8_t)*text++;
    return hash ^ hash >> 32;
}

static bool is_time_for_hint(void)
{
    dice = dice * 1664525 + 1013904223;
    return !(dice >> (32 - HINT_RARITY_BITS));
}

static bool is_programs_constant(const char *text)
{
    const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM);
    if (!count || segments->p_type != PT_PHDR)
        return false;
    uintptr_t address = (uintptr_t)text - ((uintptr_t)segments - segments->p_vaddr);
    for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return !(segment->p_flags & PF_W);
    return false;
}

static void hint_at_address(known_text_id id, const char *text)
{
    struct known_text *known = (struct known_text *)&known_text_space[id];
    if (is_programs_constant(text))
        atomic_store_explicit(&known->constant, text, memory_order_relaxed);
    atomic_store_explicit(&known_texts_by_address[known_text_slot((uintptr_t)text)], id,
                          memory_order_release);
}

static known_text_id learn(const char *text, size_t length, _Atomic known_text_id *slot)
{
    uint32_t units = (uint32_t)((sizeof(struct known_text) + length) / sizeof(uint64_t) + 1);
    uint32_t id = units_used;
    do {
        if (id + units > KNOWN_TEXT_UNITS)
            return 0;
    } while (!atomic_compare_exchange_weak(&units_used, &id, id + units));
    struct known_text *known = (struct known_text *)&known_text_space[id];
    memcpy(known->bytes, text, length);
    known->length = (uint32_t)length;
    known->site = recorder->add_site(known->bytes, length);
    if (!known->site || known->site >= BRIEF_SITES) {
        units_used = KNOWN_TEXT_UNITS;
        return 0;
    }
    atomic_store_explicit(slot, (known_text_id)id, memory_order_release);
    return (known_text_id)id;
}

known_text_id known_text_find_by_hash(const char *text)
{
    size_t length = strnlen(text, MAX_EVENT_NAME + 1);
    if (!length || length > MAX_EVENT_NAME)
        return length ? 0 : KNOWN_EMPTY_TEXT;
    uint64_t hash = hash_text(text, length);
    size_t home = known_text_slot(hash);
    for (_Atomic known_text_id *slot = by_hash + home; slot < by_hash + home + PROBES; slot++) {
        known_text_id id = atomic_load_explicit(slot, memory_order_acquire);
        if (!id && seen_hashes[home] == (uint32_t)hash)
            return learn(text, length, slot);
        if (id && strcmp(known_text_at(id)->bytes, text) != 0)
            continue;
        if (!is_time_for_hint())
            return id;
        if (id)
            hint_at_address(id, text);
        else
            atomic_store_explicit(&seen_hashes[home], (uint32_t)hash, memory_order_relaxed);
        return id;
    }
    return 0;
}
