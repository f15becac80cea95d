/*
 * The bounds-checked reader under every binary parser. Reading past the end yields zeroes and sets
 * `failed`, which stays set, so a parser checks once after a run of reads.
 */
#pragma once

#include "base/text.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes ? bytes : (const uint8_t *)"";
    return (struct cursor){.at = start, .end = start + (bytes ? size : 0), .failed = false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->end;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return *cursor;
    }
    cursor->at += size;
    return (struct cursor){.at = cursor->at - size, .end = cursor->at, .failed = cursor->failed};
}

/* What follows the first `offset` bytes. */
static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor;
}

static inline struct text cursor_text(struct cursor cursor)
{
    return (struct text){(const char *)cursor.at, cursor_left(&cursor)};
}

static inline void cursor_copy(struct cursor *cursor, void *destination, size_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        memset(destination, 0, size);
    } else {
        memcpy(destination, cursor->at, size);
        cursor->at += size;
    }
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width reads are little-endian");

#define CURSOR_READER(name, type) \
    static inline type name(struct cursor *cursor) \
    { \
        type value; \
        cursor_copy(cursor, &value, sizeof value); \
        return value; \
    }

CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)

/* Unsigned LEB128, which is also protobuf's varint. */
static ALWAYS_INLINE uint64_t cursor_varint(struct cursor *cursor)
{
    const uint8_t *at = cursor->at;
    if (__builtin_expect(at < cursor->end && *at < 0x80, true)) {
        cursor->at = at + 1;
        return *at;
    }
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && at < cursor->end; shift += 7) {
        uint8_t byte = *at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            cursor->at = at;
            return value;
        }
    }
    cursor_fail(cursor);
    return 0;
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t value = cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* A varint length, then that many bytes. */
static ALWAYS_INLINE struct cursor cursor_sized(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_varint(cursor));
}

/* A NUL-terminated string; empty on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *string = (const char *)cursor->at;
    const uint8_t *terminator = memchr(string, 0, cursor_left(cursor));
    if (!terminator) {
        cursor_fail(cursor);
        return "";
    }
    cursor->at = terminator + 1;
    return string;
}
