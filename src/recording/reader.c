#include "recording/reader.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <zstd.h>

#include "recording/format.h"
#include "recording/gap.h"
#include "recording/outline.h"

/* Damage makes the reader check some bytes twice. A file made to abuse that is given up on. */
enum {
    MAX_WASTE_FACTOR = 8
};

/*
 * A small file must not unpack to gigabytes. Real tables and samples pack less than 50 times.
 * Events count an eighth, as they stay in their columns, and those of a regular loop pack far
 * better.
 */
enum {
    MAX_TABLE_RATIO = 256,
    FREE_TABLE_SIZE = 8 << 20, /* of a chunk */
    MAX_FILE_RATIO = 4096,
    FREE_FILE_SIZE = 256 << 20,
};

struct recording_progress {
    uint64_t next_chunk;
    bool ended;
    bool has_pieces;
    bool lacks_pieces;
};

bool recording_starts(struct text bytes)
{
    return text_starts_with(bytes, RECORDING_MAGIC);
}

static bool read_header(struct text bytes, size_t offset, struct chunk_header *header)
{
    struct cursor cursor = cursor_from(cursor_over(bytes.start, bytes.length), offset);
    cursor_copy(&cursor, header, sizeof *header);
    return !cursor.failed && memcmp(header->magic, RECORDING_MAGIC, RECORDING_MAGIC_SIZE) == 0 &&
           header->header_checksum ==
               libdeflate_crc32(0, header, offsetof(struct chunk_header, header_checksum));
}

/* The offset of the first sound header at or after `offset`, or the length of the bytes. */
static size_t find_header(struct text bytes, size_t offset, struct chunk_header *header)
{
    while (offset < bytes.length && !read_header(bytes, offset, header)) {
        const char *next = memmem(bytes.start + offset + 1, bytes.length - offset - 1,
                                  RECORDING_MAGIC, RECORDING_MAGIC_SIZE);
        offset = next ? (size_t)(next - bytes.start) : bytes.length;
    }
    return offset;
}

bool recording_is_within(struct text bytes)
{
    struct chunk_header header;
    return find_header(bytes, 0, &header) < bytes.length;
}

void recording_reader_init(struct recording_reader *reader, struct text bytes,
                           struct warnings *warnings)
{
    *reader = (struct recording_reader){
        .bytes = bytes, .files = mapped_files_at(bytes.start), .warnings = warnings};
}

/* True if the current chunk is now the outline, as that is enough for the reader's user. */
static bool settle_for_outline(struct recording_reader *reader, const struct chunk_header *header,
                               struct text stored)
{
    struct text records = outline_find(header, stored);
    struct error *error = chunk_decode(cursor_over(records.start, records.length), &reader->chunk);
    bool is_enough =
        !error && reader->chunk.outline.is_present &&
        !reader->needs_whole(reader->needs_whole_context, &reader->chunk, header->recording_id);
    error_free(error);
    if (!is_enough)
        chunk_deinit(&reader->chunk);
    return is_enough;
}

/* False if the chunk's tables are larger than any recorder's would be for their stored size. */
static bool is_plausible(struct cursor payload, size_t stored_size)
{
    size_t room = GREATER(stored_size * MAX_TABLE_RATIO, FREE_TABLE_SIZE);
    if (cursor_left(&payload) <= room)
        return true;
    for (size_t size = 0; cursor_left(&payload);) {
        size_t before = cursor_left(&payload);
        uint64_t kind = cursor_varint(&payload);
        struct cursor body = cursor_sized(&payload);
        size += before - cursor_left(&payload) -
                (kind == RECORD_TRACE ? cursor_left(&body) / 8 * 7 : 0);
        if (size > room)
            return false;
    }
    return true;
}

static struct error *refuse_as_dense(struct recording_reader *reader)
{
    reader->error = error_new("it unpacks to far more than a recording of its size can hold");
    return NULL;
}

static struct error *unpack(struct recording_reader *reader, const struct chunk_header *header)
{
    size_t start = reader->offset + sizeof *header;
    if (header->stored_size > reader->bytes.length - start)
        return error_new("it is cut short");
    if (header->payload_size > RECORDING_MAX_PAYLOAD)
        return error_new("it unpacks to more than the limit of %d MiB",
                         RECORDING_MAX_PAYLOAD >> 20);
    const char *stored = reader->bytes.start + start;
    if (reader->needs_whole &&
        settle_for_outline(reader, header,
                           (struct text){.start = stored, .length = header->stored_size}))
        return NULL;
    if (libdeflate_crc32(0, stored, header->stored_size) != header->stored_checksum) {
        reader->wasted_bytes += header->stored_size;
        return error_new("its checksum is wrong");
    }
    reader->unpacked_size += header->payload_size;
    if (reader->unpacked_size > FREE_FILE_SIZE + (start + header->stored_size) * MAX_FILE_RATIO)
        return refuse_as_dense(reader);
    vector_reserve(&reader->payload, header->payload_size);
    size_t size =
        ZSTD_decompress(reader->payload.items, header->payload_size, stored, header->stored_size);
    if (size != header->payload_size) {
        reader->wasted_bytes += header->stored_size;
        return error_new("it does not unpack");
    }
    struct cursor payload = cursor_over(reader->payload.items, size);
    return is_plausible(payload, header->stored_size) ? chunk_decode(payload, &reader->chunk)
                                                      : refuse_as_dense(reader);
}

/* False for a chunk that was read before. */
static bool note_progress(struct recording_reader *reader, const struct chunk_header *header)
{
    struct map_entry *entry = map_insert(&reader->recordings, header->recording_id);
    if (!entry->pointer)
        entry->pointer = must_calloc(1, sizeof(struct recording_progress));
    struct recording_progress *progress = entry->pointer;
    progress->has_pieces |= reader->chunk.begins_piece;
    if (header->sequence < progress->next_chunk) {
        /* What a flight recorder writes may overlap with what it wrote before. */
        reader->misplaced_chunks += !progress->has_pieces;
        if (!progress->has_pieces)
            warnings_add(reader->warnings, "chunks that are repeated or out of order were skipped");
        return false;
    }
    const struct chunk_gap *gap = &reader->chunk.gap;
    uint64_t missing = header->sequence - progress->next_chunk;
    bool skips_pieces = missing && reader->chunk.begins_piece &&
                        (progress->ended || !progress->next_chunk || gap->chunks);
    reader->misplaced_chunks += missing && !skips_pieces;
    if (missing > gap->chunks && (progress->next_chunk || !skips_pieces))
        warnings_add(reader->warnings,
                     "%" PRIu64 " chunk(s) missing before %.2fs; the figures leave that time out",
                     missing - gap->chunks, (double)reader->chunk.info.begin_ns / 1e9);
    if (gap->chunks) {
        AUTO_FREE char *description = gap_describe(gap);
        warnings_add(reader->warnings, "%s", description);
        reader->gap_count++;
    }
    reader->lacks_earlier_pieces = progress->lacks_pieces |= skips_pieces;
    progress->next_chunk = (uint64_t)header->sequence + 1;
    progress->ended = reader->chunk.is_last;
    reader->recording_id = header->recording_id;
    reader->chunk_count++;
    return true;
}

static void skip_to(struct recording_reader *reader, size_t offset, const char *reason)
{
    warnings_add(reader->warnings, "skipped a damaged chunk, bytes %zu to %zu: %s", reader->offset,
                 offset, reason);
    reader->offset = offset;
    reader->skipped_damage = true;
}

static bool is_padding(const struct recording_reader *reader, size_t end)
{
    size_t at = reader->offset;
    while (at < end && !reader->bytes.start[at])
        at++;
    return at == end && end < reader->bytes.length && end % RECORDING_PADDING == 0 &&
           end - reader->offset < RECORDING_PADDING;
}

/* After reading there: what was read is the file's own only if the file is still the same. */
static bool file_has_changed(struct recording_reader *reader, size_t offset)
{
    reader->error = mapped_files_check_ends(reader->files, reader->bytes.start + offset);
    return reader->error;
}

bool recording_reader_next(struct recording_reader *reader)
{
    while (reader->offset < reader->bytes.length && !reader->error) {
        chunk_deinit(&reader->chunk);
        struct chunk_header header = {0};
        size_t found = find_header(reader->bytes, reader->offset, &header);
        if (found != reader->offset && is_padding(reader, found))
            reader->offset = found;
        if (file_has_changed(reader, reader->offset))
            break;
        if (found != reader->offset) {
            skip_to(reader, found, "it has no valid header");
            continue;
        }
        if (header.version != RECORDING_VERSION) {
            reader->error = error_new("its format version is %u and this dwell reads version %d; "
                                      "use a newer dwell",
                                      header.version, RECORDING_VERSION);
            break;
        }
        struct error *damage = unpack(reader, &header);
        if (reader->error || file_has_changed(reader, reader->offset)) {
            error_free(damage);
            break;
        }
        if (!damage) {
            reader->offset += sizeof header + header.stored_size;
            if (note_progress(reader, &header))
                return true;
            continue;
        }
        skip_to(reader, find_header(reader->bytes, reader->offset + 1, &header), damage->message);
        error_free(damage);
        if (reader->wasted_bytes / MAX_WASTE_FACTOR > reader->bytes.length)
            reader->error = error_new("the recording is too badly damaged to read");
    }
    return false;
}

bool recording_reader_saw_end(const struct recording_reader *reader)
{
    map_each (entry, &reader->recordings)
        if (!((struct recording_progress *)entry->pointer)->ended)
            return false;
    return true;
}

struct error *recording_reader_finish(struct recording_reader *reader)
{
    TRY(mapped_files_verify(reader->bytes));
    if (reader->error)
        return TAKE(reader->error);
    if (!reader->chunk_count)
        return error_new("the recording is cut short or damaged, and has no intact chunk");
    if (!recording_reader_saw_end(reader))
        warnings_add(reader->warnings, "the recording is incomplete: it was cut short, or its "
                                       "recorder was killed or is still running");
    return NULL;
}

void recording_reader_deinit(struct recording_reader *reader)
{
    map_each (entry, &reader->recordings)
        free(entry->pointer);
    map_deinit(&reader->recordings);
    chunk_deinit(&reader->chunk);
    buffer_deinit(&reader->payload);
    error_free(reader->error);
}
