#include "capture/go/collections.h"

enum {
    FIRST_PAUSE_BEGAN,
    FIRST_PAUSE_ENDED,
    SECOND_PAUSE_BEGAN,
    SECOND_PAUSE_ENDED,
};

struct collector_state {
    int64_t times[GO_PHASE_TIMES]; /* on the runtime's monotonic clock */
    int64_t last_end;
    uint32_t count;
};

static bool read_state(const struct go_process *process, struct collector_state *state)
{
    const struct go_runtime_layout *layout = process->layout;
    uint64_t memstats = process->bias + layout->memstats;
    struct iovec places[GO_PHASE_TIMES + 2] = {
        [GO_PHASE_TIMES] = go_place(memstats + layout->release->memstats.last_end, sizeof(int64_t)),
        go_place(memstats + layout->release->memstats.collections, sizeof(uint32_t))};
    for (size_t i = 0; i < GO_PHASE_TIMES; i++)
        places[i] = go_place(process->bias + layout->collector + layout->release->phase_times[i],
                             sizeof(int64_t));
    return go_read_places(process, places, COUNT_OF(places), state);
}

/* The runtime keeps the end and the sum of the pauses of its last 256 collections. */
static bool read_summary(const struct go_process *process, uint32_t index,
                         struct chunk_collection *collection)
{
    const struct go_release *release = process->layout->release;
    uint64_t entry =
        process->bias + process->layout->memstats + index % GO_PAUSES * sizeof(int64_t);
    const struct iovec places[] = {go_place(entry + release->memstats.pauses, sizeof(int64_t)),
                                   go_place(entry + release->memstats.pause_ends, sizeof(int64_t))};
    int64_t numbers[2];
    if (!go_read_places(process, places, COUNT_OF(places), numbers))
        return false;
    /* By the wall clock, which a time namespace does not shift. */
    int64_t age_ns = clock_ns(CLOCK_REALTIME) - numbers[1];
    *collection = (struct chunk_collection){.pid = (uint32_t)process->pid,
                                            .number = index + 1,
                                            .end_ns = monotonic_ns() - GREATER(age_ns, 0) -
                                                      process->collector->start_ns,
                                            .last_pause_ns = numbers[0]};
    return numbers[0] >= 0;
}

/* Only if the times add up to the runtime's own sum. Otherwise they are of different cycles. */
static void divide_pause(struct chunk_collection *collection, const int64_t *first_pause,
                         const int64_t *times)
{
    int64_t first_ns = first_pause[1] - first_pause[0];
    int64_t marking_ns = times[SECOND_PAUSE_BEGAN] - first_pause[1];
    int64_t last_ns = times[SECOND_PAUSE_ENDED] - times[SECOND_PAUSE_BEGAN];
    if (first_ns <= 0 || marking_ns < 0 || last_ns <= 0 ||
        llabs(first_ns + last_ns - collection->last_pause_ns) > collection->last_pause_ns / 2)
        return;
    /* The runtime reads its clock again for that sum, which is the figure that the program sees. */
    int64_t sum_ns = collection->last_pause_ns;
    collection->first_pause_ns = (int64_t)((__int128)sum_ns * first_ns / (first_ns + last_ns));
    collection->marking_ns = GREATER(marking_ns + first_ns + last_ns - sum_ns, 0);
    collection->last_pause_ns = sum_ns - collection->first_pause_ns;
}

void go_collections_init(struct go_collections *collections, const struct go_process *process)
{
    *collections =
        (struct go_collections){.recorded = process->attached_ns ? process->collections : 0};
}

void go_collections_look(struct go_collections *collections, const struct go_process *process)
{
    /* A cycle is worth watching while it runs only if the next may begin as soon as it ends. */
    if (collections->recorded != process->collections)
        collections->recorded_ns = monotonic_ns();
    struct collector_state state;
    if (monotonic_ns() - collections->recorded_ns > SECOND || !read_state(process, &state))
        return;
    const int64_t *times = state.times;
    bool is_marking = times[FIRST_PAUSE_BEGAN] > times[SECOND_PAUSE_ENDED];
    if (state.count - collections->recorded >= GO_PAUSES) {
        go_process_notice(process, AFFECTS_METRICS, "the timeline lacks some collections",
                          "it ran more than 256 while dwell was not running");
        collections->recorded = state.count - GO_PAUSES + 1;
    }
    for (; collections->recorded != state.count; collections->recorded++) {
        struct chunk_collection collection;
        bool is_latest =
            collections->recorded + 1 == state.count && state.last_end == times[SECOND_PAUSE_ENDED];
        if (read_summary(process, collections->recorded, &collection) && collection.end_ns > 0) {
            if (is_latest)
                divide_pause(&collection, is_marking ? collections->first_pause : times, times);
            vector_push(&process->collector->batch->chunk.collections, collection);
        }
        memset(collections->first_pause, 0, sizeof collections->first_pause);
    }
    if (is_marking)
        memcpy(collections->first_pause, times, sizeof collections->first_pause);
}
