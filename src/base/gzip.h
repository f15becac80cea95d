#pragma once

#include "base/buffer.h"
#include "base/error.h"

static inline bool gzip_starts(struct text bytes)
{
    return text_starts_with(bytes, "\x1f\x8b");
}

/* Appends one gzip member. The same bytes always give the same output. */
void gzip_compress(struct text bytes, struct buffer *out);
/* Fills an empty buffer with all the members, and notes where in it each one ends. */
struct error *gzip_decompress(struct text bytes, struct buffer *out, u64_vector *member_ends);
