#pragma once

#include "base/buffer.h"

/* Appends one gzip member. The same bytes always give the same output. */
void gzip_compress(struct text bytes, struct buffer *out);
