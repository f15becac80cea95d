/*
 * A binary that was deleted, or never was on a disk, lives on in the process that loaded it. Its
 * segments hold the code, .eh_frame, the build id and the dynamic symbols. Only what is never
 * loaded is lost: the section headers, .symtab and DWARF.
 *
 * The segments are copied back to their offsets in a new file, and section headers are made up from
 * the program headers and the dynamic section. The rest of dwell then reads the result as it reads
 * any stripped binary. The process may have written anything to its memory, so no size or address
 * from there is used unchecked.
 */
#include "unwind/memory_image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>

#include "base/file.h"
#include "processor/processor.h"
#include "symbols/function_bounds.h"

enum {
    MAX_IMAGE_SIZE = 1 << 30,
    MAX_PROGRAM_HEADERS = 64,
    SHORT_STUB_SIZE = 8,
    LONG_STUB_SIZE = 16,
    PUSH_SIZE = 6, /* of the instruction that a lazy PLT starts with */
};

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_PROGRAM_HEADERS];
    uint64_t bias;
    struct buffer bytes;
    struct cursor dynamic;
    VECTOR(Elf64_Shdr) sections;
    struct buffer section_names;
};

#define each_segment(segment, image) \
    for (const Elf64_Phdr *segment = (image)->segments; \
         (segment) < (image)->segments + (image)->header.e_phnum; (segment)++)

bool process_memory_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    ssize_t read =
        process_vm_readv(pid, &(struct iovec){.iov_base = bytes, .iov_len = size}, 1,
                         &(struct iovec){.iov_base = (void *)address, .iov_len = size}, 1, 0);
    if (read >= 0 && (size_t)read < size)
        errno = EFAULT;
    return read == (ssize_t)size;
}

static bool read_process(const void *pid, uint64_t address, void *bytes, size_t size)
{
    return process_memory_read(*(const pid_t *)pid, address, bytes, size);
}

struct memory_reader process_memory_reader(const pid_t *pid)
{
    return (struct memory_reader){.read = read_process, .context = pid};
}

static bool read_headers(struct image *image, struct memory_reader memory, uint64_t address)
{
    Elf64_Ehdr *header = &image->header;
    return memory.read(memory.context, address, header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum <= MAX_PROGRAM_HEADERS &&
           memory.read(memory.context, address + header->e_phoff, image->segments,
                       header->e_phnum * sizeof(Elf64_Phdr));
}

static bool read_segments(struct image *image, struct memory_reader memory, uint64_t address)
{
    size_t size = 0;
    each_segment(segment, image)
    {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_offset > MAX_IMAGE_SIZE || segment->p_filesz > MAX_IMAGE_SIZE)
            return false;
        if (!size)
            image->bias = address - (segment->p_vaddr - segment->p_offset);
        size = GREATER(size, segment->p_offset + segment->p_filesz);
    }
    if (size < sizeof image->header)
        return false;
    size = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    image->bytes = (struct buffer){.items = must_calloc(1, size), .count = size, .capacity = size};
    each_segment(segment, image) if (segment->p_type == PT_LOAD &&
                                     !memory.read(memory.context, image->bias + segment->p_vaddr,
                                                  image->bytes.items + segment->p_offset,
                                                  segment->p_filesz)) return false;
    return true;
}

static const Elf64_Phdr *segment_at(const struct image *image, uint64_t address)
{
    each_segment(segment, image) if (segment->p_type == PT_LOAD &&
                                     address - segment->p_vaddr < segment->p_filesz) return segment;
    return NULL;
}

/* From the address to the end of its segment. */
static struct cursor bytes_at(const struct image *image, uint64_t address)
{
    const Elf64_Phdr *segment = segment_at(image, address);
    return segment
               ? cursor_from(cursor_over(image->bytes.items + segment->p_offset, segment->p_filesz),
                             address - segment->p_vaddr)
               : cursor_from(cursor_over(NULL, 0), 1);
}

/* Returns its index, or 0 if the image does not hold all of it. */
static uint32_t add_section(struct image *image, const char *name, Elf64_Shdr section)
{
    struct cursor bytes = bytes_at(image, section.sh_addr);
    if (!section.sh_size || section.sh_size > cursor_left(&bytes))
        return 0;
    section.sh_name = (uint32_t)image->section_names.count;
    section.sh_offset = (uint64_t)((const char *)bytes.at - image->bytes.items);
    section.sh_flags |= SHF_ALLOC;
    buffer_add(&image->section_names, name, strlen(name) + 1);
    vector_push(&image->sections, section);
    return (uint32_t)image->sections.count - 1;
}

static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    for (struct cursor rest = image->dynamic; cursor_left(&rest);) {
        int64_t found = (int64_t)cursor_u64(&rest);
        uint64_t value = cursor_u64(&rest);
        if (found == tag)
            return value;
        if (found == DT_NULL)
            break;
    }
    return 0;
}

/* glibc adds the load bias to these in place, and musl does not. */
static uint64_t dynamic_address(const struct image *image, int64_t tag)
{
    uint64_t value = dynamic_value(image, tag);
    return segment_at(image, value - image->bias) ? value - image->bias : value;
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t count_symbols(const struct image *image)
{
    if (dynamic_value(image, DT_HASH)) {
        struct cursor table = bytes_at(image, dynamic_address(image, DT_HASH));
        cursor_u32(&table); /* the number of buckets */
        return cursor_u32(&table);
    }
    if (!dynamic_value(image, DT_GNU_HASH))
        return 0;
    struct cursor table = bytes_at(image, dynamic_address(image, DT_GNU_HASH));
    uint32_t bucket_count = cursor_u32(&table);
    uint64_t first_hashed = cursor_u32(&table);
    uint64_t bloom_words = cursor_u32(&table);
    cursor_take(&table, sizeof(uint32_t) + bloom_words * sizeof(uint64_t));
    uint64_t last = 0;
    for (uint32_t i = 0; i < bucket_count && !table.failed; i++) {
        uint64_t chain_start = cursor_u32(&table);
        last = GREATER(last, chain_start);
    }
    if (last < first_hashed)
        return first_hashed;
    /* The lowest bit of a hash marks the end of its chain. */
    cursor_take(&table, (last - first_hashed) * sizeof(uint32_t));
    while (!(cursor_u32(&table) & 1) && !table.failed)
        last++;
    return last + 1;
}

/* Each symbol names one of the original sections, which are no more. */
static void renumber_symbols(struct image *image, const Elf64_Shdr *table, uint32_t data_section)
{
    for (uint64_t offset = 0; offset < table->sh_size; offset += sizeof(Elf64_Sym)) {
        char *stored = image->bytes.items + table->sh_offset + offset;
        Elf64_Sym symbol;
        memcpy(&symbol, stored, sizeof symbol);
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE)
            continue;
        symbol.st_shndx = (uint16_t)data_section;
        vector_each (section, &image->sections)
            if (section->sh_flags & SHF_EXECINSTR &&
                symbol.st_value - section->sh_addr < section->sh_size)
                symbol.st_shndx = (uint16_t)(section - image->sections.items);
        memcpy(stored, &symbol, sizeof symbol);
    }
}

static void add_dynamic_sections(struct image *image, const Elf64_Phdr *segment)
{
    struct cursor rest = bytes_at(image, segment->p_vaddr);
    image->dynamic = cursor_take(&rest, segment->p_filesz);
    uint32_t strings = add_section(image, ".dynstr",
                                   (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                .sh_addr = dynamic_address(image, DT_STRTAB),
                                                .sh_size = dynamic_value(image, DT_STRSZ)});
    add_section(image, ".dynamic",
                (Elf64_Shdr){.sh_type = SHT_DYNAMIC,
                             .sh_addr = segment->p_vaddr,
                             .sh_size = segment->p_filesz,
                             .sh_link = strings,
                             .sh_entsize = sizeof(Elf64_Dyn)});
    uint64_t count = count_symbols(image);
    uint32_t symbols = add_section(image, ".dynsym",
                                   (Elf64_Shdr){.sh_type = SHT_DYNSYM,
                                                .sh_addr = dynamic_address(image, DT_SYMTAB),
                                                .sh_size = count * sizeof(Elf64_Sym),
                                                .sh_link = strings,
                                                .sh_entsize = sizeof(Elf64_Sym)});
    renumber_symbols(image, &image->sections.items[symbols], strings);
    if (dynamic_value(image, DT_VERSYM))
        add_section(image, ".gnu.version",
                    (Elf64_Shdr){.sh_type = SHT_GNU_versym,
                                 .sh_addr = dynamic_address(image, DT_VERSYM),
                                 .sh_size = count * sizeof(Elf64_Versym),
                                 .sh_link = symbols,
                                 .sh_entsize = sizeof(Elf64_Versym)});
    Elf64_Shdr relocations = {
        .sh_type = SHT_RELA, .sh_link = symbols, .sh_entsize = sizeof(Elf64_Rela)};
    relocations.sh_addr = dynamic_address(image, DT_RELA);
    relocations.sh_size = dynamic_value(image, DT_RELASZ);
    add_section(image, ".rela.dyn", relocations);
    relocations.sh_addr = dynamic_address(image, DT_JMPREL);
    relocations.sh_size = dynamic_value(image, DT_PLTRELSZ);
    add_section(image, ".rela.plt", relocations);
}

static void add_segment_sections(struct image *image)
{
    const Elf64_Phdr *dynamic = NULL;
    each_segment(segment, image)
    {
        Elf64_Shdr section = {.sh_addr = segment->p_vaddr, .sh_size = segment->p_filesz};
        if (segment->p_type == PT_NOTE) {
            section.sh_type = SHT_NOTE;
            section.sh_addralign = segment->p_align;
            add_section(image, ".note", section);
        } else if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            section.sh_type = SHT_PROGBITS;
            section.sh_flags = SHF_EXECINSTR;
            add_section(image, ".text", section);
        } else if (segment->p_type == PT_DYNAMIC) {
            dynamic = segment;
        }
    }
    if (dynamic)
        add_dynamic_sections(image, dynamic);
}

/*
 * Import stubs must not be taken for functions. The linker gives each table of them one entry in
 * .eh_frame, and they are known by their code: jumps through the GOT, at even distances.
 */
static void add_stub_sections(struct image *image)
{
    CLEANUP(elf_file_deinit)
    struct elf_file file = {
        .descriptor = -1,
        .header = image->header,
        .bytes = cursor_over(image->bytes.items, image->bytes.count),
    };
    each_segment(segment, image)
    {
        if (segment->p_type == PT_LOAD)
            vector_push(&file.segments, {.start = segment->p_vaddr,
                                         .end = segment->p_vaddr + segment->p_filesz,
                                         .file_offset = segment->p_offset});
        else if (segment->p_type == PT_GNU_EH_FRAME)
            file.eh_frame_header = segment->p_vaddr;
    }
    AUTO_VECTOR range_vector bounds = {0};
    function_bounds_read(&file, &bounds);
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec"};
    size_t found = 0;
    /* They come before all functions. */
    for (size_t i = 0; i < bounds.count && i == found && found < COUNT_OF(names); i++) {
        uint64_t start = bounds.items[i].start;
        uint64_t size = bounds.items[i].end - start;
        bool is_lazy =
            size % LONG_STUB_SIZE == 0 && host_processor->is_table_jump(&file, start + PUSH_SIZE);
        if (!is_lazy && (size % SHORT_STUB_SIZE || !host_processor->is_table_jump(&file, start)))
            break;
        bool is_short = !is_lazy && (size % LONG_STUB_SIZE ||
                                     host_processor->is_table_jump(&file, start + SHORT_STUB_SIZE));
        add_section(image, names[found++],
                    (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                 .sh_flags = SHF_EXECINSTR,
                                 .sh_addr = start,
                                 .sh_size = size,
                                 .sh_entsize = is_short ? SHORT_STUB_SIZE : LONG_STUB_SIZE});
    }
}

static void append_section_headers(struct image *image)
{
    Elf64_Ehdr *header = &image->header;
    header->e_shoff = image->bytes.count;
    header->e_shentsize = sizeof(Elf64_Shdr);
    header->e_shstrndx = (uint16_t)image->sections.count;
    header->e_shnum = header->e_shstrndx + 1;
    size_t size = header->e_shnum * sizeof(Elf64_Shdr);
    vector_push(&image->sections, {.sh_type = SHT_STRTAB,
                                   .sh_offset = header->e_shoff + size,
                                   .sh_size = image->section_names.count});
    memcpy(image->bytes.items, header, sizeof *header);
    buffer_add(&image->bytes, image->sections.items, size);
    buffer_add_text(&image->bytes, buffer_text(&image->section_names));
}

static void image_deinit(struct image *image)
{
    buffer_deinit(&image->bytes);
    buffer_deinit(&image->section_names);
    vector_free(&image->sections);
}

int memory_image_rebuild(struct memory_reader memory, uint64_t header_address)
{
    CLEANUP(image_deinit) struct image image = {0};
    if (!read_headers(&image, memory, header_address) ||
        !read_segments(&image, memory, header_address))
        return -1;
    vector_push(&image.sections, {.sh_type = SHT_NULL});
    buffer_add_char(&image.section_names, '\0');
    add_segment_sections(&image);
    add_stub_sections(&image);
    append_section_headers(&image);
    return elf_open_bytes(image.bytes.items, image.bytes.count);
}
