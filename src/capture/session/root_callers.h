/*
 * Holds the callers of roots until their calls are read. A thread sends the two by different rings:
 *
 *   ring of records:  a copy of the stack, with its order N ──unwound──→ held here
 *   ring of events:   EVENT_VALUES with N, then EVENT_CALL ──takes N──→ a stack of the chunk
 *
 * The event is dropped if its ring is full, and then nothing takes the callers. Age does not show
 * that, as a thread can be stopped between the two writes for any time. But once it has sent its
 * next callers, or has ended, the event is either in its ring or will never be.
 */
#pragma once

#include "capture/collect/stack_index.h"
#include "capture/session/ring_reader.h"

/* Zeroed, it holds none. */
struct root_callers {
    struct map by_order;
};

/* Keeps up to `most` frames. `snapshot` is NULL if the stack cannot be unwound. */
void root_callers_add(struct root_callers *callers, uint64_t order,
                      const struct address_space *space, const struct snapshot *snapshot,
                      size_t most);
/* Moves them into the chunk, as `stack`. False if none are held under that order. */
bool root_callers_take(struct root_callers *callers, uint64_t order, struct stack_index *index,
                       struct chunk *chunk, uint32_t *stack);
/* Forgets those whose calls were dropped. All events up to `read_until_ns` have been read. */
void root_callers_sweep(struct root_callers *callers, const struct ring_reader *reader,
                        int64_t now_ns, int64_t read_until_ns);
void root_callers_deinit(struct root_callers *callers);
