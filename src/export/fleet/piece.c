#include "export/fleet/piece.h"

#include "recording/reader.h"

struct error *sent_piece_init(struct sent_piece *piece, struct text chunks)
{
    *piece = (struct sent_piece){.chunks = chunks, .begin_ns = INT64_MAX};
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
    return recording_reader_finish(&reader);
}

struct error *sent_piece_read(const struct sent_piece *piece, const char *name,
                              struct profile *profile)
{
    return service_profile_read(profile, piece->chunks, name, (struct time_window){0});
}

void sent_piece_deinit(struct sent_piece *piece)
{
    metric_history_deinit(&piece->metrics);
}
