#include "export/fleet/piece.h"

#include "recording/reader.h"

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks)
{
    *piece = (struct sent_piece){INT64_MAX};
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, chunks, &unsaid);
    int64_t periods[PROFILE_KINDS] = {0};
    while (recording_reader_next(&reader)) {
        const struct chunk *chunk = &reader.chunk;
        if (chunk->traces.count)
            continue;
        piece->begin_ns = LESSER(piece->begin_ns, chunk->info.wall_start_ns + chunk->info.begin_ns);
        piece->end_ns = GREATER(piece->end_ns, chunk->info.wall_start_ns + chunk->info.end_ns);
        periods[PROFILE_OF_CPU] = chunk->cpu.period_ns ?: periods[PROFILE_OF_CPU];
        periods[PROFILE_OF_HEAP] = (int64_t)chunk->heap.period ?: periods[PROFILE_OF_HEAP];
        vector_each (metrics, &chunk->metrics)
            metric_history_add(&piece->metrics, &(struct metric_period){0, chunk, metrics});
    }
    TRY(recording_reader_finish(&reader));
    for (enum profile_kind kind = 0; kind < PROFILE_KINDS; kind++) {
        if (!periods[kind])
            continue;
        AUTO_PROFILE struct profile profile;
        TRY(service_profile_read(&profile, chunks, kind, (struct time_window){0}));
        service_profile_write(&profile, &piece->profiles[kind]);
    }
    return NULL;
}

void sent_piece_deinit(struct sent_piece *piece)
{
    for (size_t kind = 0; kind < PROFILE_KINDS; kind++)
        buffer_deinit(&piece->profiles[kind]);
    metric_history_deinit(&piece->metrics);
}
