/* The one reader under every command: yields a recording's intact chunks, and says what is not. */
#pragma once

#include "base/map.h"
#include "base/mapped_files.h"
#include "recording/chunk.h"

struct recording_reader {
    struct text bytes;
    struct mapped_files *files; /* that the bytes are in, or NULL */
    size_t offset;
    struct warnings *warnings;
    /*
     * May be set after initialising. If it returns false for a chunk's outline, the reader yields
     * that in place of the chunk, whose payload it neither checks nor unpacks.
     */
    bool (*needs_whole)(void *context, const struct chunk *outline, uint64_t recording_id);
    void *needs_whole_context;
    struct chunk chunk;    /* the current one */
    uint64_t recording_id; /* its recording: a file may hold several, end to end */
    uint64_t chunk_count;
    struct map recordings;     /* id to struct recording_progress */
    uint64_t misplaced_chunks; /* missing, repeated or out of order */
    /* Earlier pieces of the current recording were not given, which is no fault. */
    bool lacks_earlier_pieces;
    uint64_t gap_count; /* that the recorder could not write */
    bool skipped_damage;
    uint64_t wasted_bytes;
    uint64_t unpacked_size;
    struct buffer payload;
    struct error *error;
};

bool recording_starts(struct text bytes);
/* True also when the start is damaged, at the price of a search. */
bool recording_is_within(struct text bytes);

void recording_reader_init(struct recording_reader *reader, struct text bytes,
                           struct warnings *warnings);
/* Moves `reader->chunk` on. After false, call recording_reader_finish. */
bool recording_reader_next(struct recording_reader *reader);
/* Whether every recording so far has had its last chunk. */
bool recording_reader_saw_end(const struct recording_reader *reader);
/* Fails unless the reading reached the end of an unchanged file with something in it. */
struct error *recording_reader_finish(struct recording_reader *reader);
void recording_reader_deinit(struct recording_reader *reader);
