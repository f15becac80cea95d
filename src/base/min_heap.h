/*
 * A binary heap that has the entry with the least key first. A zeroed one is empty. It is all
 * inline, as a merge of sorted streams calls it once for every event.
 */
#pragma once

#include "base/vector.h"

struct heap_entry {
    int64_t key;
    union {
        void *pointer;
        size_t index;
    };
};

typedef VECTOR(struct heap_entry) min_heap;

/* Whether `a` goes before `b`, which has the same key. Pass NULL if that does not matter. */
typedef bool heap_tie_break(struct heap_entry a, struct heap_entry b);

static ALWAYS_INLINE bool heap_entry_precedes(struct heap_entry a, struct heap_entry b,
                                              heap_tie_break *wins_tie)
{
    return a.key < b.key || (wins_tie && a.key == b.key && wins_tie(a, b));
}

static ALWAYS_INLINE void min_heap_add(min_heap *heap, struct heap_entry added,
                                       heap_tie_break *wins_tie)
{
    size_t at = heap->count;
    vector_extend(heap, 1);
    for (; at && heap_entry_precedes(added, heap->items[(at - 1) / 2], wins_tie); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = added;
}

/* As min_heap_take and then min_heap_add, in one pass. */
static ALWAYS_INLINE void min_heap_replace_first(min_heap *heap, struct heap_entry added,
                                                 heap_tie_break *wins_tie)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count &&
                 heap_entry_precedes(heap->items[child + 1], heap->items[child], wins_tie);
        if (!heap_entry_precedes(heap->items[child], added, wins_tie))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = added;
}

/* The heap is not empty. */
static ALWAYS_INLINE struct heap_entry min_heap_take(min_heap *heap, heap_tie_break *wins_tie)
{
    struct heap_entry first = heap->items[0];
    min_heap_replace_first(heap, heap->items[--heap->count], wins_tie);
    return first;
}
