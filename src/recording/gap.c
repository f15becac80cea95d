#include "recording/gap.h"

#include <inttypes.h>

struct chunk_gap gap_of_chunk(const struct chunk *chunk)
{
    struct chunk_gap gap = {
        .chunks = 1, .begin_ns = chunk->info.begin_ns, .end_ns = chunk->info.end_ns};
    const struct chunk_samples *cpu = chunk_find_samples(chunk, CPU_STREAM_NAME);
    for (size_t i = 0; cpu && i < cpu->samples.count; i++)
        gap.cpu_samples += cpu->samples.items[i].weight;
    vector_each (event, &chunk->heap.events)
        gap.heap_samples += heap_kind_allocates(event->kind);
    vector_each (trace, &chunk->traces)
        gap.events += trace->count;
    return gap;
}

void gap_add(struct chunk_gap *gap, const struct chunk_gap *more)
{
    gap->begin_ns = gap->chunks ? LESSER(gap->begin_ns, more->begin_ns) : more->begin_ns;
    gap->end_ns = GREATER(gap->end_ns, more->end_ns);
    gap->chunks += more->chunks;
    gap->cpu_samples += more->cpu_samples;
    gap->heap_samples += more->heap_samples;
    gap->events += more->events;
}

char *gap_describe(const struct chunk_gap *gap)
{
    return format_string(
        "a gap from %.2fs to %.2fs could not be written (%s); the figures leave "
        "out its %" PRIu64 " CPU samples, %" PRIu64 " heap samples and %" PRIu64 " events",
        (double)gap->begin_ns / 1e9, (double)gap->end_ns / 1e9, strerror(gap->error_number),
        gap->cpu_samples, gap->heap_samples, gap->events);
}
