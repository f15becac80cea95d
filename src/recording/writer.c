#include "recording/writer.h"

#include <libdeflate.h>
#include <sys/random.h>
#include <unistd.h>
#include <zstd.h>

#include "recording/format.h"

enum {
    COMPRESSION_LEVEL = 3,
    TRACE_LEVEL = 1,
    HURRIED_LEVEL = -200,
    /* A chunk that holds so many events for each second of its period is written in a hurry. */
    HURRIED_RATE = 10000000,
    OWNER_ONLY = 0600
};

struct error *recording_writer_init(struct recording_writer *writer, const char *path)
{
    *writer = (struct recording_writer){.name = copy_string(path),
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .compressor = ZSTD_createCCtx()};
    if (!writer->compressor)
        memory_exhausted();
    if (getrandom(&writer->recording_id, sizeof writer->recording_id, 0) < 0)
        return error_from_errno("cannot choose an id for %s", path);
    return staged_file_init(&writer->file, path, OWNER_ONLY);
}

static struct error *append_payload(struct recording_writer *writer, const struct chunk *chunk,
                                    struct buffer payload, int level)
{
    if (payload.count > RECORDING_MAX_PAYLOAD)
        return error_new("cannot write %s: a chunk is larger than %d MiB", writer->name,
                         RECORDING_MAX_PAYLOAD >> 20);

    size_t room = ZSTD_compressBound(payload.count);
    AUTO_FREE struct chunk_header *header = must_malloc(sizeof *header + room);
    size_t stored_size = ZSTD_compressCCtx(writer->compressor, header + 1, room, payload.items,
                                           payload.count, level);
    if (ZSTD_isError(stored_size))
        return error_new("cannot write %s: %s", writer->name, ZSTD_getErrorName(stored_size));
    *header = (struct chunk_header){
        .magic = RECORDING_MAGIC,
        .version = RECORDING_VERSION,
        .sequence = writer->chunk_count++,
        .recording_id = writer->recording_id,
        .stored_size = (uint32_t)stored_size,
        .payload_size = (uint32_t)payload.count,
        .stored_checksum = libdeflate_crc32(0, header + 1, stored_size),
    };
    header->header_checksum =
        libdeflate_crc32(0, header, offsetof(struct chunk_header, header_checksum));
    if (!write_fully(writer->file.descriptor, header, sizeof *header + stored_size))
        return error_from_errno("cannot write %s", writer->name);
    struct text stored = {(const char *)header, sizeof *header + stored_size};
    writer->size += stored.length;
    return writer->tap ? writer->tap(writer->tap_context, chunk, stored) : NULL;
}

static bool is_hurried(const struct chunk *chunk)
{
    double events = 0;
    vector_each (trace, &chunk->traces)
        events += (double)trace->count;
    return events > (double)(chunk->info.end_ns - chunk->info.begin_ns) * HURRIED_RATE / 1e9;
}

struct error *recording_writer_append(struct recording_writer *writer, const struct chunk *chunk)
{
    AUTO_BUFFER struct buffer payload = {0};
    chunk_encode(chunk, &payload);
    pthread_mutex_lock(&writer->lock);
    if (writer->next_begins_piece)
        buffer_add(&payload, (const char[]){RECORD_PIECE, 0}, 2);
    writer->next_begins_piece = chunk->is_last;
    struct error *error = append_payload(writer, chunk, payload,
                                         is_hurried(chunk)     ? HURRIED_LEVEL
                                         : chunk->traces.count ? TRACE_LEVEL
                                                               : COMPRESSION_LEVEL);
    pthread_mutex_unlock(&writer->lock);
    return error;
}

struct error *recording_writer_publish(struct recording_writer *writer)
{
    struct staged_file *file = &writer->file;
    if (file->temporary_path && access(file->path, F_OK) == 0) {
        AUTO_FREE char *backup = format_string("%s.old", file->path);
        for (int attempt = 2; access(backup, F_OK) == 0; attempt++) {
            free(backup);
            backup = format_string("%s.old%d", file->path, attempt);
        }
        if (rename(file->path, backup) != 0)
            return error_from_errno("cannot replace %s", writer->name);
        writer->backup_path = TAKE(backup);
    }
    return staged_file_publish(file);
}

struct error *recording_writer_finish(struct recording_writer *writer, struct error *failure)
{
    AUTO_FREE char *backup = TAKE(writer->backup_path);
    if (!backup)
        return failure;
    if (!failure) {
        unlink(backup);
        return NULL;
    }
    AUTO_FREE char *partial = format_string("%s.partial", writer->file.path);
    bool restored = rename(writer->file.path, partial) == 0;
    restored = rename(backup, writer->file.path) == 0 && restored;
    if (!restored)
        return error_append(failure, "; look for the earlier file in %s", backup);
    return error_append(
        failure, "; the earlier file is back in place, and what was recorded is in %s", partial);
}

void recording_writer_deinit(struct recording_writer *writer)
{
    staged_file_deinit(&writer->file);
    ZSTD_freeCCtx(writer->compressor);
    free(writer->name);
    free(writer->backup_path);
}
