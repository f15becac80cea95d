#include "base/gzip.h"

#include <libdeflate.h>

enum {
    COMPRESSION_LEVEL = 4
};

void gzip_compress(struct text bytes, struct buffer *out)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        memory_exhausted();
    size_t room = libdeflate_gzip_compress_bound(compressor, bytes.length);
    vector_reserve(out, room);
    out->count += libdeflate_gzip_compress(compressor, bytes.start, bytes.length,
                                           out->items + out->count, room);
    libdeflate_free_compressor(compressor);
}
