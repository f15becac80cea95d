/* A chunk of events in the making. Its only stacks are the callers of roots. */
#pragma once

#include "capture/collect/stack_index.h"
#include "recording/trace_codec.h"

enum {
    TYPE_CACHE_BITS = 13,
    USUAL_EVENT_SIZE = 2
};

struct trace_batch {
    struct chunk chunk;
    struct stack_index callers;
    struct map type_ids;
    size_t size; /* in bytes, about */
    /* The types of one-word events, by the high half of the word; and those of brief ones. */
    struct cached_type {
        uint64_t word;
        uint32_t type;
    } cache[1 << TYPE_CACHE_BITS];
};

uint32_t trace_batch_type(struct trace_batch *batch, enum event_kind kind, struct text name,
                          uint32_t fields);
string_id trace_batch_text(struct trace_batch *batch, struct text text);
bool trace_batch_is_full(const struct trace_batch *batch);
/* Leaves it empty, and ready again. */
void trace_batch_deinit(struct trace_batch *batch);

static inline struct cached_type *trace_batch_cached(struct trace_batch *batch, uint64_t word)
{
    return &batch->cache[(uint32_t)(word >> 32) * 0x9e3779b1U >> (32 - TYPE_CACHE_BITS)];
}

/* An empty entry must not match an empty word, whose high half is usually 0 too. */
static inline bool cached_type_matches(const struct cached_type *cached, uint64_t word)
{
    return cached->word == (word >> 32 | UINT64_C(1) << 32);
}

static inline void trace_batch_cache(struct trace_batch *batch, uint64_t word, uint32_t type)
{
    *trace_batch_cached(batch, word) =
        (struct cached_type){.word = word >> 32 | UINT64_C(1) << 32, .type = type};
}
