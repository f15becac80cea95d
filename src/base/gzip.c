#include "base/gzip.h"

#include <libdeflate.h>

#include "base/cursor.h"

enum {
    COMPRESSION_LEVEL = 4,
    /* Real profiles unpack to under 50 times their size, and a bomb to 1,000 times. */
    MAX_RATIO = 200,
    ALWAYS_ALLOWED = 64 << 20,
    NEVER_EXCEEDED = 1 << 30,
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

static bool is_padding(struct text bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        if (bytes.start[i])
            return false;
    return true;
}

static struct error *unpack_members(struct libdeflate_decompressor *decompressor, struct text bytes,
                                    struct buffer *out, u64_vector *member_ends)
{
    size_t limit = LESSER(GREATER(bytes.length * MAX_RATIO, ALWAYS_ALLOWED), NEVER_EXCEEDED);
    /* The trailer gives the size, if there is just one member and nothing is wrong. */
    struct cursor trailer = cursor_from(cursor_over(bytes.start, bytes.length), bytes.length - 4);
    size_t room = cursor_u32(&trailer);
    if (room < bytes.length || room > limit)
        room = LESSER(bytes.length * 8, limit);
    while (!is_padding(bytes)) {
        if (room > out->capacity) {
            char *grown = realloc(out->items, room);
            if (!grown)
                return error_new("there is not enough memory to unpack it");
            *out = (struct buffer){
                .items = memory_expect_dense(grown, room), .count = out->count, .capacity = room};
        }
        size_t consumed;
        size_t produced;
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, bytes.start, bytes.length, out->items + out->count, room - out->count,
            &consumed, &produced);
        if (result == LIBDEFLATE_SUCCESS) {
            bytes = text_between(bytes.start + consumed, text_end(bytes));
            out->count += produced;
            vector_push(member_ends, out->count);
        } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
            return error_new("its gzip data is cut short or damaged");
        } else if (room == limit) {
            return error_new("it unpacks to more than the limit of %zu MiB for a gzip file of its "
                             "size; if it is sound, gunzip it first",
                             limit >> 20);
        } else {
            room = LESSER(room * 4, limit);
        }
    }
    return NULL;
}

struct error *gzip_decompress(struct text bytes, struct buffer *out, u64_vector *member_ends)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        memory_exhausted();
    struct error *error = unpack_members(decompressor, bytes, out, member_ends);
    libdeflate_free_decompressor(decompressor);
    return error;
}
