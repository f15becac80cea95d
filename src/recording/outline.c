#include "recording/outline.h"

#include <libdeflate.h>

struct frame_head {
    uint32_t magic;
    uint32_t size; /* of the rest of the frame */
};

struct frame_tail {
    uint32_t records_size;
    uint32_t checksum;
};

static string_id copy_string_id(struct chunk *to, const struct chunk *from, string_id id)
{
    return string_table_add(&to->strings, string_table_text(&from->strings, id));
}

static void cover(struct chunk_outline *outline, int64_t time_ns)
{
    outline->first_ns = LESSER(outline->first_ns, time_ns);
    outline->last_ns = GREATER(outline->last_ns, time_ns);
}

static void add_streams(struct chunk *small, const struct chunk *chunk)
{
    vector_each (stream, &chunk->sampled) {
        vector_push(&small->sampled, {.stream.id = stream->stream.id,
                                      .type = stream->type,
                                      .period = stream->period,
                                      .sampler = copy_string_id(small, chunk, stream->sampler)});
        vector_each (sample, &stream->samples) {
            cover(&small->outline, sample->time_ns - sample->length_ns);
            cover(&small->outline, sample->time_ns);
        }
    }
}

static void add_heap(struct chunk *small, const struct chunk *chunk)
{
    small->heap.stream.id = chunk->heap.stream.id;
    small->heap.period = chunk->heap.period;
    AUTO_FREE uint32_t *blocks = must_calloc(chunk->modules.count + 1, sizeof *blocks);
    vector_each (event, &chunk->heap.events) {
        cover(&small->outline, event->time_ns);
        small->outline.heap_kinds |= UINT64_C(1) << event->kind;
        if (heap_kind_has_block(event->kind))
            blocks[vector_at(&chunk->threads, event->thread - 1).executable]++;
    }
    for (size_t id = 1; id <= chunk->modules.count; id++) {
        if (!blocks[id])
            continue;
        struct chunk_module module = chunk->modules.items[id - 1];
        module.path = copy_string_id(small, chunk, module.path);
        module.build_id = copy_string_id(small, chunk, module.build_id);
        vector_push(&small->modules, module);
        vector_push(&small->outline.programs,
                    {.executable = (uint32_t)small->modules.count, .blocks = blocks[id]});
    }
}

static void add_notices(struct chunk *small, const struct chunk *chunk)
{
    vector_each (notice, &chunk->notices) {
        string_id copy = copy_string_id(small, chunk, *notice);
        vector_push(&small->notices, copy);
        const struct map_entry *scope = map_find(&chunk->notice_scopes, *notice);
        if (scope)
            map_insert(&small->notice_scopes, copy)->number = scope->number;
    }
}

void outline_encode(const struct chunk *chunk, struct buffer *records)
{
    CLEANUP(chunk_deinit)
    struct chunk small = {
        .kind = chunk->kind,
        .info = {.begin_ns = chunk->info.begin_ns, .end_ns = chunk->info.end_ns},
        .outline = {.is_present = true,
                    .first_ns = chunk->info.begin_ns,
                    .last_ns = chunk->info.end_ns,
                    .module_count = chunk->modules.count},
        .is_last = chunk->is_last,
    };
    add_streams(&small, chunk);
    add_heap(&small, chunk);
    add_notices(&small, chunk);
    chunk_encode(&small, records);
}

/* It covers the chunk's identity too, so one chunk's outline cannot pass for another's. */
static uint32_t checksum_of(const struct chunk_header *header, struct text records)
{
    uint32_t checksum = libdeflate_crc32(0, &header->sequence, sizeof header->sequence);
    checksum = libdeflate_crc32(checksum, &header->recording_id, sizeof header->recording_id);
    return libdeflate_crc32(checksum, records.start, records.length);
}

static struct frame_head head_for(size_t records_size)
{
    return (struct frame_head){.magic = OUTLINE_MAGIC,
                               .size = (uint32_t)(records_size + sizeof(struct frame_tail))};
}

void outline_add_frame(const struct chunk_header *header, struct text records,
                       struct buffer *stored)
{
    struct frame_head head = head_for(records.length);
    struct frame_tail tail = {.records_size = (uint32_t)records.length,
                              .checksum = checksum_of(header, records)};
    buffer_add(stored, &head, sizeof head);
    buffer_add_text(stored, records);
    buffer_add(stored, &tail, sizeof tail);
}

struct text outline_find(const struct chunk_header *header, struct text stored)
{
    struct frame_tail tail;
    const size_t framing = sizeof(struct frame_head) + sizeof tail;
    if (stored.length < framing)
        return TEXT("");
    const char *end = text_end(stored) - sizeof tail;
    memcpy(&tail, end, sizeof tail);
    if (tail.records_size > LESSER(stored.length - framing, RECORDING_MAX_PAYLOAD))
        return TEXT("");
    struct text records = text_between(end - tail.records_size, end);
    struct frame_head head = head_for(records.length);
    bool is_sound = memcmp(records.start - sizeof head, &head, sizeof head) == 0 &&
                    tail.checksum == checksum_of(header, records);
    return is_sound ? records : TEXT("");
}
