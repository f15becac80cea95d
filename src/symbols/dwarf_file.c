/*
 * libdw before 0.189 skips sections that are compressed with zstd, and any version silently skips
 * one that is damaged. So sections are decompressed here, in a private view of the file, by
 * pointing libelf's descriptor of each at its plain bytes before libdw looks.
 */
#include "symbols/dwarf_file.h"

#include <libdeflate.h>
#include <zstd.h>

#include "base/cache.h"
#include "base/file.h"

enum {
    MAX_DEFLATE_RATIO = 1032,
    SMALLEST_CACHED_SECTION = 64 << 10,
    COMPRESSED_WITH_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc has from 2.37 */
};

bool has_dwarf(const struct elf_file *file)
{
    GElf_Shdr header;
    return elf_file_section(file, ".debug_info", &header) ||
           elf_file_section(file, ".zdebug_info", &header);
}

static void free_decompressor(ZSTD_DCtx **context)
{
    ZSTD_freeDCtx(*context);
}

/* The buffer grows with what comes out, as a damaged header can claim any size. */
static struct error *decompress_zstd(struct cursor packed, uint64_t size, struct buffer *plain)
{
    CLEANUP(free_decompressor) ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        memory_exhausted();
    ZSTD_inBuffer input = {.src = packed.at, .size = cursor_left(&packed)};
    for (bool has_more = true; has_more && plain->count <= size;) {
        vector_reserve(plain, ZSTD_DStreamOutSize());
        ZSTD_outBuffer output = {.dst = plain->items, .size = plain->capacity, .pos = plain->count};
        size_t status = ZSTD_decompressStream(context, &output, &input);
        if (ZSTD_isError(status))
            return error_new("zstd: %s", ZSTD_getErrorName(status));
        plain->count = output.pos;
        has_more = input.pos < input.size || (status != 0 && output.pos == output.size);
    }
    return plain->count == size ? NULL : error_new("it has not the size that its header gives");
}

/* libelf could do this, in three times as long. */
static struct error *decompress_zlib(struct cursor packed, uint64_t size, struct buffer *plain)
{
    if (size / MAX_DEFLATE_RATIO > cursor_left(&packed))
        return error_new("it has not the size that its header gives");
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        memory_exhausted();
    enum libdeflate_result result = libdeflate_zlib_decompress(
        decompressor, packed.at, cursor_left(&packed), vector_extend(plain, size), size, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS ? NULL : error_new("zlib: its data is damaged");
}

/* libelf has two views of a section, and which one libdw reads depends on its version. */
static struct error *replace_contents(Elf_Scn *section, struct cursor bytes)
{
    Elf_Data *converted = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
    if (!converted || !raw)
        return error_new("%s", elf_errmsg(-1));
    converted->d_buf = raw->d_buf = (void *)bytes.at;
    converted->d_size = raw->d_size = cursor_left(&bytes);
    converted->d_type = raw->d_type = ELF_T_BYTE;
    return NULL;
}

static struct error *decompress(struct dwarf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr compression;
    if (!gelf_getchdr(section, &compression))
        return error_new("%s", elf_errmsg(-1));
    bool is_zlib = compression.ch_type == ELFCOMPRESS_ZLIB;
    if (!is_zlib && compression.ch_type != COMPRESSED_WITH_ZSTD)
        return error_new("its compression, of type %u, is unknown", compression.ch_type);

    Elf_Data *data = elf_getdata(section, NULL);
    struct cursor packed = cursor_from(cursor_over(data->d_buf, data->d_size),
                                       gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
    bool is_large = compression.ch_size >= SMALLEST_CACHED_SECTION;
    struct text key = cursor_text(cursor_over(data->d_buf, data->d_size));
    struct text plain = is_large ? cache_map(key) : (struct text){0};
    if (plain.start) {
        vector_push(&file->cached, plain);
    } else {
        vector_push(&file->buffers, {0});
        TRY((is_zlib ? decompress_zlib : decompress_zstd)(packed, compression.ch_size,
                                                          &vector_last(&file->buffers)));
        plain = buffer_text(&vector_last(&file->buffers));
        if (is_large)
            cache_store(key, plain);
    }
    TRY(replace_contents(section, cursor_over(plain.start, plain.length)));
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, header);
    return NULL;
}

static struct error *start_libdw(struct dwarf_file *file)
{
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return file->dwarf ? NULL : error_new("%s", dwarf_errmsg(-1));
}

/* With `only`, the other debug sections are hidden, as libdw would decompress all that it sees. */
static struct error *open_sections(struct dwarf_file *result, const struct elf_file *file,
                                   const char *only)
{
    *result = (struct dwarf_file){0};
    AUTO_CLOSE int descriptor = elf_file_reopen(file);
    if (descriptor < 0)
        return error_from_errno("cannot open it again");
    result->elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (!result->elf)
        return error_new("%s", elf_errmsg(-1));
    elf_each (entry, result->elf, ELF_SECTIONS) {
        const char *name = elf_section_name(&entry);
        if (only && HAS_PREFIX(name, ".debug_", ".zdebug_") && strcmp(name, only) != 0) {
            entry.header.sh_type = SHT_NOBITS;
            gelf_update_shdr(entry.section, &entry.header);
        } else if (starts_with(name, ".debug_") && (entry.header.sh_flags & SHF_COMPRESSED)) {
            TRY(error_wrap(decompress(result, entry.section, &entry.header), "section %s", name));
        }
    }
    /* From here on the file may be closed. */
    return elf_cntl(result->elf, ELF_C_FDREAD) == 0 ? NULL : error_new("%s", elf_errmsg(-1));
}

struct error *dwarf_file_init_sections(struct dwarf_file *result, const struct elf_file *file)
{
    return open_sections(result, file, NULL);
}

struct error *dwarf_file_init_frames(struct dwarf_file *result, const struct elf_file *file)
{
    TRY(open_sections(result, file, ".debug_frame"));
    return start_libdw(result);
}

struct error *dwarf_file_init(struct dwarf_file *result, const struct elf_file *file)
{
    return dwarf_file_init_sections(result, file) ?: start_libdw(result);
}

/* An ELF file in which each section holds one byte: libelf describes no empty ones. */
static struct buffer outline_of(const struct named_section *sections, size_t count)
{
    AUTO_BUFFER struct buffer names = {0};
    struct buffer image = {0};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_shoff = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (uint16_t)(count + 2),
        .e_shstrndx = (uint16_t)(count + 1),
    };
    buffer_add(&image, &header, sizeof header);
    buffer_add(&image, &(Elf64_Shdr){0}, sizeof(Elf64_Shdr));
    buffer_add_char(&names, '\0');
    for (size_t i = 0; i < count; i++) {
        Elf64_Shdr section = {
            .sh_name = (uint32_t)names.count, .sh_type = SHT_PROGBITS, .sh_size = 1};
        buffer_add(&image, &section, sizeof section);
        buffer_add(&names, sections[i].name, strlen(sections[i].name) + 1);
    }
    Elf64_Shdr table = {
        .sh_type = SHT_STRTAB, .sh_offset = image.count + sizeof table, .sh_size = names.count};
    buffer_add(&image, &table, sizeof table);
    buffer_add_text(&image, buffer_text(&names));
    return image;
}

struct error *dwarf_file_from_sections(struct dwarf_file *result,
                                       const struct named_section *sections, size_t count)
{
    struct buffer image = outline_of(sections, count);
    vector_push(&result->buffers, image);
    result->elf = elf_memory(image.items, image.count);
    for (size_t i = 0; i < count; i++)
        TRY(replace_contents(elf_getscn(result->elf, i + 1), sections[i].bytes));
    return start_libdw(result);
}

struct cursor dwarf_file_section(const struct dwarf_file *file, const char *name)
{
    elf_each (entry, file->elf, ELF_SECTIONS) {
        const char *found = elf_section_name(&entry);
        /* libdw has decompressed the old ".zdebug" sections in place. */
        bool matches =
            strcmp(starts_with(found, ".z") ? found + 2 : found + !!*found, name + 1) == 0;
        Elf_Data *data = matches ? elf_getdata(entry.section, NULL) : NULL;
        if (data)
            return cursor_over(data->d_buf, data->d_size);
    }
    return cursor_over(NULL, 0);
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    vector_each (buffer, &file->buffers)
        buffer_deinit(buffer);
    vector_free(&file->buffers);
    vector_each (entry, &file->cached)
        cache_unmap(*entry);
    vector_free(&file->cached);
    *file = (struct dwarf_file){0};
}
