/* Appends chunks to a recording's file. */
#pragma once

#include <pthread.h>

#include "base/file.h"
#include "recording/chunk.h"

struct recording_writer {
    struct staged_file file;
    char *name;        /* as the user gave it */
    char *backup_path; /* the file that was there before, until this one is complete */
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
/* Puts the file in place, where it is readable from now on. An earlier one waits as PATH.old. */
struct error *recording_writer_publish(struct recording_writer *writer);
/*
 * Drops the earlier file. After a failure it restores that one instead, keeps the new chunks as
 * PATH.partial, and returns the failure with a word on where they are.
 */
struct error *recording_writer_finish(struct recording_writer *writer, struct error *failure);
void recording_writer_deinit(struct recording_writer *writer);
