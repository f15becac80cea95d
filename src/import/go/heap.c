#include "import/go/heap.h"

#include "base/clock.h"

#define SHORTEST_PERIOD_NS (10 * MILLISECOND)

void go_heap_stop_world(struct go_heap *heap, struct text reason, int64_t time_ns)
{
    heap->pause = text_is(reason, "GC sweep termination")  ? HEAP_IN_FIRST_PAUSE
                  : text_is(reason, "GC mark termination") ? HEAP_IN_LAST_PAUSE
                                                           : HEAP_NOT_PAUSED;
    if (heap->pause == HEAP_IN_LAST_PAUSE && heap->cycle.first_pause_ns)
        heap->cycle.marking_ns = time_ns - heap->phase_ns;
    if (heap->pause)
        heap->pause_ns = time_ns;
}

void go_heap_start_world(struct go_heap *heap, struct chunk *chunk, int64_t time_ns)
{
    struct chunk_collection *cycle = &heap->cycle;
    if (heap->pause == HEAP_IN_FIRST_PAUSE) {
        cycle->first_pause_ns = time_ns - heap->pause_ns;
        heap->phase_ns = time_ns;
    } else if (heap->pause == HEAP_IN_LAST_PAUSE && heap->has_marked) {
        cycle->number++;
        cycle->end_ns = time_ns;
        cycle->last_pause_ns = time_ns - heap->pause_ns;
        vector_push(&chunk->collections, *cycle);
        *cycle = (struct chunk_collection){.number = cycle->number};
    }
    heap->pause = HEAP_NOT_PAUSED;
    heap->has_marked = false;
}

void go_heap_resize(struct go_heap *heap, struct chunk *chunk, int64_t time_ns, uint64_t live_bytes,
                    size_t goroutines)
{
    bool shrinks = live_bytes < heap->live_bytes / 8 * 7;
    if (heap->live_bytes && (shrinks || time_ns - heap->point_ns >= SHORTEST_PERIOD_NS)) {
        const struct {
            const char *name;
            uint64_t value;
        } points[] = {{"go_heap_bytes", heap->live_bytes},
                      {"go_heap_goal_bytes", heap->goal_bytes},
                      {"go_num_goroutine", goroutines}};
        vector_push(&chunk->metrics, {.time_ns = time_ns,
                                      .period_ns = time_ns - heap->point_ns,
                                      .first_point = (uint32_t)chunk->points.count});
        for (size_t i = 0; i < COUNT_OF(points); i++) {
            if (!points[i].value)
                continue;
            vector_push(&chunk->points,
                        {.name = string_table_intern(&chunk->strings, points[i].name),
                         .value = (double)points[i].value});
            vector_last(&chunk->metrics).point_count++;
        }
        heap->point_ns = time_ns;
    }
    heap->live_bytes = live_bytes;
}
