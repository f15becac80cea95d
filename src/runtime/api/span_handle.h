/*
 * The encoding of a dwell_span. `place` packs a kind and an index; the kind says what `id` means.
 */
#pragma once

#include "runtime/core/event_hooks.h"

enum span_kind {
    SPAN_EMPTY,
    SPAN_LOST,       /* its beginning was not recorded */
    SPAN_SCOPE,      /* see event_hooks.h */
    SPAN_RECORDED,   /* the id of its beginning, and its slot among the open spans */
    SPAN_OF_REQUEST, /* the request's handle, and the span's offset in its log */
};

static inline dwell_span span_of(enum span_kind kind, uint64_t index, uint64_t id)
{
    return (dwell_span){.id = id, .place = index << PLACE_SHIFT | kind};
}

static inline enum span_kind kind_of(dwell_span span)
{
    return (uint8_t)span.place;
}

static inline uint32_t index_of(dwell_span span)
{
    return (uint32_t)(span.place >> PLACE_SHIFT);
}
