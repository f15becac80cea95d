#include "recording/trace_codec.h"

uint32_t trace_fields_present(const struct trace_fields *fields)
{
    return (fields->order ? FIELD_ORDER : 0) | (fields->mark ? FIELD_MARK : 0) |
           (fields->reference ? FIELD_REFERENCE : 0) | (fields->request ? FIELD_REQUEST : 0) |
           (fields->number ? FIELD_NUMBER : 0) | (fields->text ? FIELD_TEXT : 0) |
           (fields->depth ? FIELD_DEPTH : 0) | (fields->thread ? FIELD_THREAD : 0) |
           (fields->stack ? FIELD_STACK : 0);
}

static char *encode_step(char *at, uint64_t *base, uint64_t value)
{
    if (!value)
        return at;
    at = put_varint(at, zigzag((int64_t)(value - *base)));
    *base = value;
    return at;
}

static char *encode_plain(char *at, uint64_t value)
{
    return value ? put_varint(at, value) : at;
}

void trace_encode_fields(struct chunk_trace *trace, struct trace_base *base,
                         const struct trace_fields *fields)
{
    struct buffer *column = &trace->fields;
    vector_reserve(column, sizeof *fields / sizeof(uint64_t) * MAX_VARINT_SIZE);
    char *at = column->items + column->count;
    at = encode_step(at, &base->order, fields->order);
    at = encode_step(at, &base->mark, fields->mark);
    at = encode_step(at, &(uint64_t){event_id(trace->stream.id, base->mark)}, fields->reference);
    at = encode_step(at, &base->request, fields->request);
    at = encode_plain(at, fields->number);
    at = encode_plain(at, fields->text);
    at = encode_plain(at, fields->depth);
    at = encode_plain(at, fields->thread);
    at = encode_plain(at, fields->stack);
    column->count = (size_t)(at - column->items);
    if (fields->mark)
        trace->last_mark = fields->mark;
}

static uint64_t decode_step(struct cursor *column, uint32_t is_present, uint64_t *base)
{
    return is_present ? *base += (uint64_t)cursor_zigzag(column) : 0;
}

static uint64_t decode_plain(struct cursor *column, uint32_t is_present)
{
    return is_present ? cursor_varint(column) : 0;
}

void trace_decode_fields(struct cursor *column, uint64_t stream, uint32_t present,
                         struct trace_base *base, struct trace_fields *fields)
{
    fields->order = decode_step(column, present & FIELD_ORDER, &base->order);
    fields->mark = decode_step(column, present & FIELD_MARK, &base->mark);
    fields->reference =
        decode_step(column, present & FIELD_REFERENCE, &(uint64_t){event_id(stream, base->mark)});
    fields->request = decode_step(column, present & FIELD_REQUEST, &base->request);
    fields->number = decode_plain(column, present & FIELD_NUMBER);
    fields->text = decode_plain(column, present & FIELD_TEXT);
    fields->depth = decode_plain(column, present & FIELD_DEPTH);
    fields->thread = decode_plain(column, present & FIELD_THREAD);
    fields->stack = decode_plain(column, present & FIELD_STACK);
    for (uint32_t unknown = present & ~(uint32_t)KNOWN_FIELDS; unknown; unknown &= unknown - 1)
        cursor_varint(column);
}
