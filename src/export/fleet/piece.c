#include "export/fleet/piece.h"

#include "recording/reader.h"

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks)
{
    *piece = (struct sent_piece){INT64_MAX};
    CLEANUP(warnings_deinit) struct warnings unsaid = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, chunks, &unsaid);
    while (recording_reader_next(&reader)) {
        const struct chunk *chunk = &reader.chunk;
        if (chunk->kind != CHUNK_OF_SAMPLES)
            continue;
        piece->begin_ns = LESSER(piece->begin_ns, chunk->info.wall_start_ns + chunk->info.begin_ns);
        piece->end_ns = GREATER(piece->end_ns, chunk->info.wall_start_ns + chunk->info.end_ns);
        profile_names_add_chunk(&piece->recorded, chunk);
        vector_each (metrics, &chunk->metrics)
            metric_history_add(
                &piece->metrics,
                &(struct metric_period){.recording_id = 0, .chunk = chunk, .metrics = metrics});
    }
    TRY(recording_reader_finish(&reader));
    for (size_t i = 0; i < piece->recorded.count; i++) {
        AUTO_PROFILE struct profile profile;
        TRY(service_profile_read(&profile, chunks, piece->recorded.names[i],
                                 (struct time_window){0}));
        service_profile_write(&profile, &piece->profiles[i]);
    }
    return NULL;
}

void sent_piece_deinit(struct sent_piece *piece)
{
    for (size_t i = 0; i < piece->recorded.count; i++)
        buffer_deinit(&piece->profiles[i]);
    metric_history_deinit(&piece->metrics);
}
