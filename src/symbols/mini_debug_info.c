#include "symbols/mini_debug_info.h"

#include <lzma.h>
#include <sys/mman.h>

#include "base/file.h"

enum {
    MAX_SIZE = 256 << 20 /* of the result, and of the decoder's own memory */
};

static struct error *decompress(const Elf_Data *packed, int descriptor)
{
    CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_SIZE, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    while (status == LZMA_OK && stream.total_out <= MAX_SIZE) {
        uint8_t block[16 << 10];
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = lzma_code(&stream, LZMA_FINISH);
        if (!write_fully(descriptor, block, sizeof block - stream.avail_out))
            return error_from_errno("cannot unpack it");
    }
    if (status == LZMA_OK || status == LZMA_MEMLIMIT_ERROR)
        return error_new("unpacking it takes more than %d MiB", MAX_SIZE >> 20);
    return status == LZMA_STREAM_END ? NULL : error_new("its xz data is damaged");
}

struct error *mini_debug_info_open(struct elf_file *symbols, const struct elf_file *binary)
{
    GElf_Shdr header;
    Elf_Data *packed = elf_getdata(elf_file_section(binary, ".gnu_debugdata", &header), NULL);
    if (!packed)
        return NULL;
    int descriptor = memfd_create("symbols", MFD_CLOEXEC);
    struct error *error =
        descriptor < 0 ? error_from_errno("cannot unpack it") : decompress(packed, descriptor);
    if (error) {
        close_pointee(&descriptor);
        return error;
    }
    error = elf_file_init(symbols, descriptor);
    if (error)
        elf_file_deinit(symbols);
    return error;
}
