/* A growing run of bytes or text. A zeroed buffer is empty. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

struct buffer {
    char *items;
    size_t count;
    size_t capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_deinit)

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    vector_append(buffer, bytes, size);
}

static inline void buffer_add_char(struct buffer *buffer, char byte)
{
    vector_push(buffer, byte);
}

static inline void buffer_add_text(struct buffer *buffer, struct text text)
{
    buffer_add(buffer, text.start, text.length);
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

enum {
    MAX_VARINT_SIZE = 10
};

/* Returns the end of what it wrote. */
static inline char *put_varint(char *at, uint64_t value)
{
    for (; __builtin_expect(value >= 0x80, false); value >>= 7)
        *at++ = (char)(value | 0x80);
    *at = (char)value;
    return at + 1;
}

static inline uint64_t zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    vector_reserve(buffer, MAX_VARINT_SIZE);
    buffer->count = (size_t)(put_varint(buffer->items + buffer->count, value) - buffer->items);
}

static inline void buffer_add_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_add_varint(buffer, zigzag(value));
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->items ? buffer->items : "", buffer->count};
}

/* A varint length, then the bytes. */
void buffer_add_sized(struct buffer *buffer, struct text bytes);
/* Right-aligned in `width` characters. */
void buffer_add_aligned(struct buffer *buffer, const char *string, size_t width);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* The contents with a terminator, good until the buffer changes. */
NEVER_NULL char *buffer_string(struct buffer *buffer);
/* The contents with a terminator, for the caller to free. Leaves the buffer empty. */
NEVER_NULL char *buffer_release(struct buffer *buffer);
void buffer_deinit(struct buffer *buffer);
