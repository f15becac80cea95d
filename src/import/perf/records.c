/*
 * perf copies each processor's ring in turn, and marks the end of each round. A record may be older
 * than some of the round before its own, but none is older than the round before that. So at each
 * mark, all that is as old as the previous round's latest can go.
 */
#include "import/perf/records.h"

#include <zstd.h>

#include "base/min_heap.h"

enum {
    /* Past this, a file with no rounds has its older half passed on. */
    MAX_HELD_SIZE = 256 << 20,
    UNPACKED_STEP = 256 << 10,
    FORGOTTEN_STEP = 8 << 20,
    /* Copies of stacks that are mostly unused pack a few hundred times. */
    MAX_RATIO = 2000,
    FREE_UNPACKED_SIZE = 64 << 20,
};

struct held_record {
    uint64_t number; /* in the file */
    struct perf_event_header header;
    const uint8_t *body; /* in the file, or else in `copy` */
    uint64_t copy[];
};

struct record_queue {
    struct perf_file_header *header;
    perf_record_visitor *visit;
    void *context;
    min_heap held;
    size_t held_size;
    uint64_t count;
    int64_t latest_ns;
    int64_t previous_rounds_ns;
    ZSTD_DCtx *unpacker;
    struct buffer unpacked; /* what is not yet a whole record */
    uint64_t unpacked_room;
};

static bool comes_first(struct heap_entry a, struct heap_entry b)
{
    return ((struct held_record *)a.pointer)->number < ((struct held_record *)b.pointer)->number;
}

static size_t size_of(const struct held_record *held)
{
    return sizeof *held + (held->body == (const uint8_t *)held->copy ? held->header.size : 0);
}

static void pass_first(struct record_queue *queue)
{
    struct heap_entry first = min_heap_take(&queue->held, comes_first);
    AUTO_FREE struct held_record *held = first.pointer;
    queue->held_size -= size_of(held);
    struct perf_file_record record = {
        .header = held->header,
        .body = cursor_over(held->body, held->header.size - sizeof held->header),
        .time_ns = first.key};
    struct perf_sample ids;
    record.event = perf_file_header_identify(queue->header, held->header.type, record.body, &ids);
    record.pid = ids.pid;
    record.tid = ids.tid;
    queue->visit(queue->context, &record);
}

static void pass_until(struct record_queue *queue, int64_t time_ns)
{
    while (queue->held.count && queue->held.items[0].key <= time_ns)
        pass_first(queue);
}

static void hold(struct record_queue *queue, struct perf_event_header header, struct cursor body,
                 bool is_lasting)
{
    struct perf_sample ids;
    perf_file_header_identify(queue->header, header.type, body, &ids);
    /* perf's made-up records may have any time, or -1. */
    int64_t time_ns = ids.time_ns > 0 && ids.time_ns < INT64_C(1) << 60 ? ids.time_ns : 0;
    bool needs_copy = !is_lasting || (uintptr_t)body.at % sizeof(uint64_t);
    struct held_record *held = must_malloc(sizeof *held + (needs_copy ? header.size : 0));
    *held = (struct held_record){.number = queue->count++, .header = header};
    held->body = needs_copy ? memcpy(held->copy, body.at, cursor_left(&body)) : body.at;
    min_heap_add(&queue->held, (struct heap_entry){.key = time_ns, .pointer = held}, comes_first);
    queue->latest_ns = GREATER(queue->latest_ns, time_ns);
    queue->held_size += size_of(held);
    if (queue->held_size > MAX_HELD_SIZE)
        while (queue->held_size > MAX_HELD_SIZE / 2)
            pass_first(queue);
}

static void take_record(struct record_queue *queue, struct perf_event_header header,
                        struct cursor body, bool is_lasting)
{
    if (header.type < PERF_OWN_ATTRIBUTES) {
        hold(queue, header, body, is_lasting);
    } else if (header.type == PERF_OWN_FINISHED_ROUND) {
        pass_until(queue, queue->previous_rounds_ns);
        queue->previous_rounds_ns = queue->latest_ns;
    } else {
        perf_file_header_add_record(queue->header, header, body);
    }
}

/* False, with the records left as they were, if they do not begin with a whole one. */
static bool split_record(struct cursor *records, struct perf_event_header *header,
                         struct cursor *body)
{
    struct cursor rest = *records;
    cursor_copy(&rest, header, sizeof *header);
    *body = cursor_take(&rest, header->size - sizeof *header);
    if (!rest.failed)
        *records = rest;
    return !rest.failed;
}

/* All compressed records are one zstd stream, and a record may lie across two. */
static struct error *unpack(struct record_queue *queue, struct cursor packed)
{
    if (!queue->unpacker && !(queue->unpacker = ZSTD_createDCtx()))
        memory_exhausted();
    struct buffer *unpacked = &queue->unpacked;
    queue->unpacked_room += cursor_left(&packed) * MAX_RATIO;
    ZSTD_inBuffer in = {.src = packed.at, .size = cursor_left(&packed)};
    for (bool has_more = true; has_more;) {
        vector_reserve(unpacked, UNPACKED_STEP);
        ZSTD_outBuffer out = {.dst = unpacked->items + unpacked->count, .size = UNPACKED_STEP};
        if (ZSTD_isError(ZSTD_decompressStream(queue->unpacker, &out, &in)))
            return error_new("a compressed record is damaged");
        if (out.pos > queue->unpacked_room)
            return error_new("it unpacks to more than the limit of %d times its size", MAX_RATIO);
        queue->unpacked_room -= out.pos;
        has_more = in.pos < in.size || out.pos == out.size;
        struct cursor rest = cursor_over(unpacked->items, unpacked->count + out.pos), body;
        for (struct perf_event_header header; split_record(&rest, &header, &body);)
            take_record(queue, header, body, false);
        if (cursor_left(&rest) > UINT16_MAX)
            return error_new("a compressed record is damaged");
        unpacked->count = cursor_left(&rest);
        memmove(unpacked->items, rest.at, unpacked->count);
    }
    return NULL;
}

static struct error *read_records(struct record_queue *queue, const struct input *input,
                                  struct cursor records)
{
    const uint8_t *forgotten = records.at;
    while (cursor_left(&records)) {
        struct perf_event_header header;
        struct cursor body;
        if (!split_record(&records, &header, &body))
            return error_new(header.size < sizeof header && cursor_left(&records) >= sizeof header
                                 ? "a record is damaged"
                                 : "it is cut short");
        if (!header.type || header.type > UINT8_MAX)
            return error_new("a record is damaged");
        if (header.type == PERF_OWN_COMPRESSED_2)
            body = cursor_take(&body, cursor_u64(&body));
        /* These two are followed by bytes that their headers do not count. */
        if (header.type == PERF_OWN_TRACING_DATA)
            cursor_take(&records, cursor_u32(&body));
        else if (header.type == PERF_OWN_AUXTRACE)
            cursor_take(&records, cursor_u64(&body));
        else if (header.type == PERF_OWN_COMPRESSED || header.type == PERF_OWN_COMPRESSED_2)
            TRY(unpack(queue, body));
        else
            take_record(queue, header, body, true);
        if (records.at - forgotten > FORGOTTEN_STEP) {
            input_forget(input, (size_t)((const char *)forgotten - input->bytes.start));
            forgotten = records.at;
        }
    }
    return records.failed || queue->unpacked.count ? error_new("it is cut short") : NULL;
}

struct error *perf_records_visit(const struct input *input, struct perf_file_header *header,
                                 struct cursor records, perf_record_visitor *visit, void *context)
{
    struct record_queue queue = {
        .header = header, .visit = visit, .context = context, .unpacked_room = FREE_UNPACKED_SIZE};
    struct error *error = read_records(&queue, input, records);
    pass_until(&queue, INT64_MAX);
    vector_free(&queue.held);
    buffer_deinit(&queue.unpacked);
    ZSTD_freeDCtx(queue.unpacker);
    return error;
}
