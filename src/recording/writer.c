#include "recording/writer.h"

#include <libdeflate.h>
#include <sys/random.h>
#include <unistd.h>
#include <zstd.h>

#include "recording/outline.h"

enum {
    COMPRESSION_LEVEL = 3,
    TRACE_LEVEL = 1,
    IN_MEMORY_LEVEL = -3,
    HURRIED_LEVEL = -200,
    /* A chunk that holds so many events for each second of its period is written in a hurry. */
    HURRIED_RATE = 10000000
};

static ZSTD_CCtx *create_compressor(void)
{
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    if (!compressor)
        memory_exhausted();
    return compressor;
}

struct error *recording_writer_init(struct recording_writer *writer, const char *path)
{
    *writer = (struct recording_writer){.lock = PTHREAD_MUTEX_INITIALIZER,
                                        .compressor = create_compressor()};
    if (getrandom(&writer->recording_id, sizeof writer->recording_id, 0) < 0)
        return error_from_errno("cannot choose an id for %s", path);
    return recording_destination_init(&writer->destination, path);
}

/* A chunk as records, not yet compressed. */
struct encoded_chunk {
    struct buffer payload;
    struct buffer outline;
};

static void encoded_chunk_deinit(struct encoded_chunk *encoded)
{
    buffer_deinit(&encoded->payload);
    buffer_deinit(&encoded->outline);
}

static struct encoded_chunk encode(const struct chunk *chunk)
{
    struct encoded_chunk encoded = {0};
    chunk_encode(chunk, &encoded.payload);
    outline_encode(chunk, &encoded.outline);
    return encoded;
}

/* Of the header, it takes the sequence number and the recording's id. */
static void pack(ZSTD_CCtx *compressor, int level, struct chunk_header header,
                 const struct encoded_chunk *encoded, struct buffer *stored)
{
    struct text payload = buffer_text(&encoded->payload);
    size_t room = ZSTD_compressBound(payload.length);
    size_t start = stored->count + sizeof header;
    vector_extend(stored, sizeof header + room);
    size_t size = ZSTD_compressCCtx(compressor, stored->items + start, room, payload.start,
                                    payload.length, level);
    /* With that much room, nothing else can go wrong. */
    if (ZSTD_isError(size))
        memory_exhausted();
    stored->count = start + size;
    outline_add_frame(&header, buffer_text(&encoded->outline), stored);
    header = (struct chunk_header){
        .version = RECORDING_VERSION,
        .sequence = header.sequence,
        .recording_id = header.recording_id,
        .stored_size = (uint32_t)(stored->count - start),
        .payload_size = (uint32_t)payload.length,
        .stored_checksum = libdeflate_crc32(0, stored->items + start, stored->count - start),
    };
    memcpy(header.magic, RECORDING_MAGIC, sizeof header.magic);
    header.header_checksum =
        libdeflate_crc32(0, &header, offsetof(struct chunk_header, header_checksum));
    memcpy(stored->items + start - sizeof header, &header, sizeof header);
}

static struct error *append_encoded(struct recording_writer *writer, const struct chunk *chunk,
                                    const struct encoded_chunk *encoded, int level)
{
    const char *name = writer->destination.name;
    int descriptor = writer->destination.file.descriptor;
    if (encoded->payload.count > RECORDING_MAX_PAYLOAD)
        return error_new("cannot write %s: a chunk is larger than %d MiB", name,
                         RECORDING_MAX_PAYLOAD >> 20);
    AUTO_BUFFER struct buffer stored = {0};
    pack(writer->compressor, level,
         (struct chunk_header){.sequence = writer->chunk_count++,
                               .recording_id = writer->recording_id},
         encoded, &stored);
    if (!write_fully(descriptor, stored.items, stored.count)) {
        discard_after(descriptor, (off_t)writer->size);
        return error_from_errno("cannot write %s", name);
    }
    writer->size += stored.count;
    return writer->tap ? writer->tap(writer->tap_context, chunk, buffer_text(&stored)) : NULL;
}

static void add_piece_record(struct encoded_chunk *encoded)
{
    const char record[] = {RECORD_PIECE, 0};
    buffer_add(&encoded->payload, record, sizeof record);
    buffer_add(&encoded->outline, record, sizeof record);
}

static bool is_hurried(const struct chunk *chunk)
{
    double events = 0;
    vector_each (trace, &chunk->traces)
        events += (double)trace->count;
    return events > (double)(chunk->info.end_ns - chunk->info.begin_ns) * HURRIED_RATE / 1e9;
}

static int level_for(const struct chunk *chunk)
{
    if (chunk->kind != CHUNK_OF_EVENTS)
        return COMPRESSION_LEVEL;
    return is_hurried(chunk) ? HURRIED_LEVEL : TRACE_LEVEL;
}

struct error *recording_writer_append(struct recording_writer *writer, const struct chunk *chunk)
{
    CLEANUP(encoded_chunk_deinit) struct encoded_chunk encoded = encode(chunk);
    pthread_mutex_lock(&writer->lock);
    if (writer->next_begins_piece)
        add_piece_record(&encoded);
    writer->next_begins_piece = chunk->is_last;
    struct error *error = append_encoded(writer, chunk, &encoded, level_for(chunk));
    pthread_mutex_unlock(&writer->lock);
    return error;
}

struct error *recording_writer_publish(struct recording_writer *writer)
{
    return recording_destination_publish(&writer->destination);
}

struct error *recording_writer_finish(struct recording_writer *writer, struct error *failure)
{
    return recording_destination_finish(&writer->destination, failure);
}

void recording_writer_deinit(struct recording_writer *writer)
{
    recording_destination_deinit(&writer->destination);
    ZSTD_freeCCtx(writer->compressor);
}

static void pack_with_gap(struct chunk_header header, struct encoded_chunk *encoded,
                          const struct chunk_gap *gap, struct buffer *stored)
{
    ZSTD_CCtx *compressor = create_compressor();
    chunk_encode_gap(gap, &encoded->payload);
    chunk_encode_gap(gap, &encoded->outline);
    pack(compressor, COMPRESSION_LEVEL, header, encoded, stored);
    ZSTD_freeCCtx(compressor);
}

size_t recording_add_gap(struct text chunks, const struct chunk_gap *gap, struct buffer *stored)
{
    struct chunk_header header;
    memcpy(&header, chunks.start, sizeof header);
    struct text frames = {.start = chunks.start + sizeof header, .length = header.stored_size};
    CLEANUP(encoded_chunk_deinit) struct encoded_chunk encoded = {0};
    if (ZSTD_isError(ZSTD_decompress(vector_extend(&encoded.payload, header.payload_size),
                                     header.payload_size, frames.start, frames.length)))
        memory_exhausted();
    buffer_add_text(&encoded.outline, outline_find(&header, frames));
    pack_with_gap(header, &encoded, gap, stored);
    return sizeof header + header.stored_size;
}

void recording_pack_last_gap(const struct chunk_header *last, const struct chunk_info *info,
                             const struct chunk_gap *gap, struct buffer *stored)
{
    const struct chunk empty = {.info = {.wall_start_ns = info->wall_start_ns,
                                         .begin_ns = info->end_ns,
                                         .end_ns = info->end_ns},
                                .is_last = true};
    CLEANUP(encoded_chunk_deinit) struct encoded_chunk encoded = encode(&empty);
    add_piece_record(&encoded);
    struct chunk_header header = *last;
    header.sequence++;
    pack_with_gap(header, &encoded, gap, stored);
}

void recording_packer_add(struct recording_packer *packer, const struct chunk *chunk)
{
    CLEANUP(encoded_chunk_deinit) struct encoded_chunk encoded = encode(chunk);
    packer->compressor = packer->compressor ?: create_compressor();
    pack(packer->compressor, IN_MEMORY_LEVEL,
         (struct chunk_header){.sequence = packer->chunk_count++,
                               .recording_id = packer->recording_id},
         &encoded, &packer->bytes);
}

void recording_packer_deinit(struct recording_packer *packer)
{
    ZSTD_freeCCtx(packer->compressor);
    buffer_deinit(&packer->bytes);
}
