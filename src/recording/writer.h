/* Appends chunks to a recording's file. */
#pragma once

#include <pthread.h>

#include "recording/chunk.h"
#include "recording/destination.h"
#include "recording/format.h"

struct recording_writer {
    struct recording_destination destination;
    uint64_t recording_id;
    pthread_mutex_t lock;
    uint32_t chunk_count;
    _Atomic uint64_t size;
    struct ZSTD_CCtx_s *compressor;
    /* These may be set after initialising. The tap is given each chunk, by one thread at a time. */
    bool next_begins_piece;
    struct error *(*tap)(void *context, const struct chunk *chunk, struct text stored);
    void *tap_context;
};

/* Whatever is at the path stays there until the writer publishes. */
struct error *recording_writer_init(struct recording_writer *writer, const char *path);
/* Any thread may call it. */
struct error *recording_writer_append(struct recording_writer *writer, const struct chunk *chunk);
/* Puts the file in place, where it is readable from now on. An earlier one becomes PATH.old. */
struct error *recording_writer_publish(struct recording_writer *writer);
/*
 * After a failure it puts the earlier file back, keeps the new chunks as PATH.partial, and returns
 * the failure with a word on where they are.
 */
struct error *recording_writer_finish(struct recording_writer *writer, struct error *failure);
void recording_writer_deinit(struct recording_writer *writer);

/* Repacks the first of a writer's stored chunks with the gap in it. Returns its former size. */
size_t recording_add_gap(struct text chunks, const struct chunk_gap *gap, struct buffer *stored);
/* A piece that holds only a gap, to follow the recording's last chunk if that was dropped. */
void recording_pack_last_gap(const struct chunk_header *last, const struct chunk_info *info,
                             const struct chunk_gap *gap, struct buffer *stored);

/* Makes a recording in memory, for speed rather than size. Set the id, and zero the rest. */
struct recording_packer {
    uint64_t recording_id;
    uint32_t chunk_count;
    struct ZSTD_CCtx_s *compressor;
    struct buffer bytes;
};

void recording_packer_add(struct recording_packer *packer, const struct chunk *chunk);
void recording_packer_deinit(struct recording_packer *packer);
