/* A trace's collections, and the size of its heap over time. */
#pragma once

#include "import/go/wire.h"
#include "recording/chunk.h"

/* Zeroed, it is ready. */
struct go_heap {
    struct chunk_collection cycle; /* that is under way */
    int64_t phase_ns;              /* when its marking began */
    int64_t pause_ns;              /* when the current pause did */
    bool has_marked; /* a last pause can find more to mark, and is then not the last */
    enum {
        HEAP_NOT_PAUSED,
        HEAP_IN_FIRST_PAUSE,
        HEAP_IN_LAST_PAUSE
    } pause;
    uint64_t live_bytes;
    uint64_t goal_bytes;
    int64_t point_ns; /* the end of the last period of metrics */
};

void go_heap_stop_world(struct go_heap *heap, struct text reason, int64_t time_ns);
void go_heap_start_world(struct go_heap *heap, struct chunk *chunk, int64_t time_ns);
/* Ends a period of metrics if it is long enough, or the heap is about to shrink. 0 is unknown. */
void go_heap_resize(struct go_heap *heap, struct chunk *chunk, int64_t time_ns, uint64_t live_bytes,
                    size_t goroutines);
