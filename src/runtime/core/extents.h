/* The program's side of wire/extents.h. Signal-safe. */
#pragma once

#include "runtime/core/connection.h"

/* An extent that this process has mapped. Zeroed, it is none. */
struct extent_view {
    void *header;
    uint32_t index;
    uint32_t capacity;
};

static inline void *extent_view_bytes(const struct extent_view *view)
{
    return (char *)view->header + EXTENT_HEADER;
}

/* False, and `view` is unchanged, if the pool or the process's address space has no room. */
bool extent_claim(struct session *session, enum extent_use use, uint32_t capacity,
                  struct extent_view *view);
/* Tells the recorder that nothing more will be written there. Only the claimer may. */
void extent_close(const struct extent_view *view);
void extent_unmap(struct extent_view *view);
/* Whether a claim that failed is worth trying again: the recorder is about to free an extent. */
bool extents_are_closing(const struct session *session);
/* False if the program has written over the extent's word in the table. */
bool extent_is_listed(const struct session *session, const struct extent_view *view,
                      enum extent_use use);
