/* How protobuf lays fields out. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5
};

static inline void protobuf_add_number(struct buffer *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    buffer_add_varint(out, field << 3 | WIRE_VARINT);
    buffer_add_varint(out, value);
}

static inline void protobuf_add_bytes(struct buffer *out, unsigned field, struct text bytes)
{
    buffer_add_varint(out, field << 3 | WIRE_SIZED);
    buffer_add_sized(out, bytes);
}

/* Empties `inner` into a field of `out`. */
static inline void protobuf_add_nested(struct buffer *out, unsigned field, struct buffer *inner)
{
    protobuf_add_bytes(out, field, buffer_text(inner));
    inner->count = 0;
}

static inline void protobuf_add_fixed64(struct buffer *out, unsigned field, uint64_t value)
{
    buffer_add_varint(out, field << 3 | WIRE_FIXED64);
    buffer_add(out, &value, sizeof value);
}

struct field {
    uint64_t number;
    uint64_t value;      /* of a number */
    struct cursor bytes; /* of a string, a message or a packed list */
    bool is_sized;
};

/* False at the end of the message, and also if it is malformed, which fails the cursor. */
static ALWAYS_INLINE bool next_field(struct cursor *message, struct field *field)
{
    /* No field starts with a zero byte. Some producers pad their output with them. */
    if (message->at == message->end || !*message->at) {
        while (message->at < message->end)
            if (*message->at++)
                cursor_fail(message);
        return false;
    }
    uint64_t tag = cursor_varint(message);
    *field = (struct field){.number = tag >> 3,
                            .value = 0,
                            .bytes = {.at = message->at, .end = message->at, .failed = false},
                            .is_sized = (tag & 7) == WIRE_SIZED};
    if (field->is_sized)
        field->bytes = cursor_sized(message);
    else if ((tag & 7) == WIRE_VARINT)
        field->value = cursor_varint(message);
    else if ((tag & 7) == WIRE_FIXED64)
        field->value = cursor_u64(message);
    else if ((tag & 7) == WIRE_FIXED32)
        field->value = cursor_u32(message);
    else
        cursor_fail(message);
    return !message->failed;
}
