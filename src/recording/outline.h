/*
 * A chunk's outline lets a reader that wants only a range of time pass over the chunk.
 *
 * Such a reader still has to warn of gaps, repeat the recorder's notices, and know which sample
 * types there are and whether the recording ended. So an outline is itself a small chunk, with all
 * of that but no samples, stacks or events, and the reader handles it like any other. It is stored
 * uncompressed, with a checksum of its own, in a frame that zstd skips:
 *
 *   | header | payload, as a zstd frame | magic, size | outline | its size | its checksum |
 *            |<------------------------- the stored bytes ------------------------------->|
 *
 * Every chunk has its own, as an index at the end of the file would be missing from one that is
 * cut short or still growing, and wrong in files that were joined. It comes last so that a chunk
 * that was cut short has none, and is then read and found to be damaged.
 */
#pragma once

#include "recording/chunk.h"
#include "recording/format.h"

/* Appends the records of the chunk's outline. */
void outline_encode(const struct chunk *chunk, struct buffer *records);
/* Appends the frame that holds them. Of the header, it takes the chunk's number and the id. */
void outline_add_frame(const struct chunk_header *header, struct text records,
                       struct buffer *stored);
/* The records in a chunk's stored bytes. Empty if it has no outline, or a damaged one. */
struct text outline_find(const struct chunk_header *header, struct text stored);
