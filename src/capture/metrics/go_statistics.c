#include "capture/metrics/go_statistics.h"

enum {
    WORD = sizeof(uint64_t),
    MAX_PROCESSORS = 1 << 14,
    ATTEMPTS = 3,
};

static void add_side(const struct go_runtime_layout *layout, const char *generation,
                     struct go_side side, uint64_t *bytes, uint64_t *count)
{
    *bytes += go_number_at(generation, side.large_bytes, WORD);
    *count += go_number_at(generation, side.large_count, WORD) +
              go_number_at(generation, layout->release->generation.tiny_count, WORD);
    for (size_t i = 0; i < layout->release->generation.class_count; i++) {
        uint64_t small = go_number_at(generation, side.small_counts + i * WORD, WORD);
        *bytes += small * layout->class_sizes[i];
        *count += small;
    }
}

static const char *generation_in(const struct go_release *release, const char *memstats,
                                 uint64_t number)
{
    return memstats + release->memstats.generations +
           number % GO_GENERATIONS * release->generation.size;
}

static void add_generations(const struct go_runtime_layout *layout, const char *memstats,
                            struct go_statistics *sums)
{
    const struct go_release *release = layout->release;
    for (size_t i = 0; i < GO_GENERATIONS; i++) {
        const char *generation = generation_in(release, memstats, i);
        add_side(layout, generation, release->generation.allocated, &sums->allocated_bytes,
                 &sums->allocations);
        add_side(layout, generation, release->generation.freed, &sums->freed_bytes, &sums->frees);
    }
}

/*
 * The totals are spread over three generations. A reader inside the program makes the empty one
 * current, adds the oldest to the last, and only then empties the oldest, which is the next.
 */
static bool is_at_rest(const struct go_release *release, const char *memstats)
{
    const char *next = generation_in(
        release, memstats, go_number_at(memstats, release->memstats.current_generation, 4) + 1);
    for (size_t i = 0; i < release->generation.size; i++)
        if (next[i])
            return false;
    return true;
}

static bool agree_at(const char *first, const char *second, uint64_t offset, size_t size)
{
    return memcmp(first + offset, second + offset, size) == 0;
}

bool go_read_statistics(const struct go_process *process, struct go_statistics *statistics)
{
    const struct go_runtime_layout *layout = process->layout;
    const struct go_release *release = layout->release;
    size_t size = release->memstats.size;
    const struct iovec places[] = {go_place(process->bias + layout->memstats, size),
                                   go_place(process->bias + layout->memstats, size),
                                   go_place(process->bias + layout->start_time, WORD)};
    AUTO_FREE char *earlier = must_malloc(2 * size + WORD);
    const char *memstats = earlier + size;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!go_read_places(process, places, COUNT_OF(places), earlier) ||
            go_number_at(memstats, size, WORD) != process->start_time)
            return false;
        if (!is_at_rest(release, earlier) ||
            !agree_at(earlier, memstats, release->memstats.current_generation, 4) ||
            !agree_at(earlier, memstats, release->memstats.collections, 4))
            continue;
        struct go_statistics before = {0};
        *statistics = (struct go_statistics){.start_time = process->start_time};
        add_generations(layout, earlier, &before);
        add_generations(layout, memstats, statistics);
        /*
         * If the copying was held up, three readings inside may have brought the same generation
         * round again. A copy can then have the totals twice, or not at all, and is far from the
         * other. The difference is unsigned, so a fall is caught too.
         */
        if (statistics->allocated_bytes - before.allocated_bytes > before.allocated_bytes / 4)
            continue;
        statistics->paused_ns = go_number_at(memstats, release->memstats.paused_ns, WORD);
        statistics->collections =
            (uint32_t)go_number_at(memstats, release->memstats.collections, 4);
        memcpy(statistics->pauses, memstats + release->memstats.pauses, sizeof statistics->pauses);
        return true;
    }
    return false;
}

/* The goroutines are those ever made, less the runtime's own and those that are kept spare. */
bool go_count_goroutines(const struct go_process *process, uint64_t *count)
{
    const struct go_runtime_layout *layout = process->layout;
    const uint32_t *spare = layout->release->scheduler.spare_goroutines;
    uint64_t scheduler = process->bias + layout->scheduler;
    AUTO_VECTOR u64_vector counters = {0};
    int64_t left;
    if (!go_read_variable(process, layout->goroutines + WORD, &left, sizeof left) ||
        !go_read_pointers(process, layout->processors, 0, MAX_PROCESSORS, &counters))
        return false;
    vector_each (counter, &counters)
        *counter += layout->p.spare_goroutines;
    vector_push(&counters, scheduler + layout->release->scheduler.own_goroutines);
    for (size_t i = 0; i < 2 && spare[i]; i++)
        vector_push(&counters, scheduler + spare[i]);
    vector_each (counter, &counters) {
        int32_t not_counted;
        if (!go_read(process, *counter, &not_counted, sizeof not_counted))
            return false;
        left -= not_counted;
    }
    /* As in the runtime, whose own reading can tear too. */
    *count = (uint64_t)GREATER(left, 1);
    return true;
}
