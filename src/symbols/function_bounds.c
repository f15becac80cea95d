/*
 * libdw's dwarf_next_cfi could step through the records, but it is about 10% slower, and leaves
 * augmentations and pointer encodings, which are most of this file, to its caller.
 */
#include "symbols/function_bounds.h"

#include <dwarf.h>

#include "base/map.h"

struct frame_section {
    struct cursor bytes;
    uint64_t address;
    size_t pointer_size;
};

static uint64_t read_signed_leb128(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;
    uint64_t value = cursor_varint(cursor);
    size_t bits = 7 * (size_t)(cursor->at - start);
    bool negative = !cursor->failed && bits < 64 && (cursor->at[-1] & 0x40);
    return negative ? value | UINT64_MAX << bits : value;
}

static uint64_t read_number(const struct frame_section *section, struct cursor *cursor,
                            uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return section->pointer_size == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
    case DW_EH_PE_uleb128:
        return cursor_varint(cursor);
    case DW_EH_PE_sleb128:
        return read_signed_leb128(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static uint64_t read_pointer(const struct frame_section *section, struct cursor *cursor,
                             uint8_t encoding)
{
    uint64_t here = section->address + (uint64_t)(cursor->at - section->bytes.at);
    uint64_t number = read_number(section, cursor, encoding);
    return (encoding & 0x70) == DW_EH_PE_pcrel ? here + number : number;
}

/* How the entries that share this common entry (CIE) write their addresses. */
static uint8_t address_encoding(const struct frame_section *section, struct cursor common)
{
    uint8_t version = cursor_u8(&common);
    const char *augmentation = cursor_string(&common);
    if (*augmentation != 'z')
        return DW_EH_PE_absptr;
    cursor_varint(&common); /* code alignment */
    cursor_varint(&common); /* data alignment */
    if (version == 1)
        cursor_u8(&common); /* return address column */
    else
        cursor_varint(&common);
    struct cursor data = cursor_sized(&common);
    for (augmentation++; *augmentation; augmentation++) {
        if (*augmentation == 'R')
            return cursor_u8(&data);
        if (*augmentation == 'L')
            cursor_u8(&data);
        else if (*augmentation == 'P')
            read_number(section, &data, cursor_u8(&data));
    }
    return DW_EH_PE_absptr;
}

static struct frame_section find_section(const struct elf_file *file)
{
    struct frame_section section = {
        .pointer_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
    };
    GElf_Shdr header;
    if (elf_file_section(file, ".eh_frame", &header)) {
        struct cursor rest = elf_file_at(file, header.sh_addr);
        section.bytes = cursor_take(&rest, header.sh_size);
        section.address = header.sh_addr;
    } else if (file->eh_frame_header) {
        section.bytes = elf_file_at(file, file->eh_frame_header);
        section.address = file->eh_frame_header;
        struct cursor index = section.bytes;
        uint8_t encoding = (uint8_t)(cursor_u32(&index) >> 8);
        section.address = read_pointer(&section, &index, encoding);
        section.bytes = elf_file_at(file, section.address);
    } else {
        section.bytes = cursor_over(NULL, 0);
    }
    return section;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct address_range *)left)->start,
                   ((const struct address_range *)right)->start);
}

void function_bounds_read(const struct elf_file *file, range_vector *bounds)
{
    struct frame_section section = find_section(file);
    CLEANUP(map_deinit) struct map encodings = {0};
    for (struct cursor rest = section.bytes; cursor_left(&rest);) {
        uint64_t entry_offset = (uint64_t)(rest.at - section.bytes.at);
        uint64_t length = cursor_u32(&rest);
        if (!length)
            break;
        struct cursor entry = cursor_take(&rest, length == UINT32_MAX ? cursor_u64(&rest) : length);
        uint64_t id_offset = (uint64_t)(entry.at - section.bytes.at);
        uint32_t distance_to_common = cursor_u32(&entry);
        if (!distance_to_common) {
            map_insert(&encodings, entry_offset)->number = address_encoding(&section, entry);
            continue;
        }
        const struct map_entry *encoding = map_find(&encodings, id_offset - distance_to_common);
        if (!encoding)
            continue;
        uint64_t start = read_pointer(&section, &entry, (uint8_t)encoding->number);
        uint64_t size = read_number(&section, &entry, (uint8_t)encoding->number);
        if (!entry.failed && size)
            vector_push(bounds, {.start = start, .end = start + size});
    }
    vector_sort(bounds, compare_ranges);
}

static struct frame_section section_at(const struct elf_file *file, uint64_t address)
{
    return (struct frame_section){.bytes = elf_file_at(file, address),
                                  .address = address,
                                  .pointer_size =
                                      file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4};
}

/* The address of the last unwind entry that starts at or before the address, or 0. */
static uint64_t search_index(const struct elf_file *file, uint64_t address)
{
    struct frame_section index = section_at(file, file->eh_frame_header);
    struct cursor rest = index.bytes;
    uint32_t encodings = cursor_u32(&rest);
    read_number(&index, &rest, (uint8_t)(encodings >> 8)); /* where .eh_frame is */
    uint64_t high = read_number(&index, &rest, (uint8_t)(encodings >> 16));
    if (encodings >> 24 != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        high > cursor_left(&rest) / sizeof(uint64_t))
        return 0;
    uint64_t found = 0;
    for (uint64_t low = 0; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        struct cursor row = cursor_from(rest, middle * sizeof(uint64_t));
        if (index.address + read_number(&index, &row, DW_EH_PE_sdata4) > address) {
            high = middle;
        } else {
            low = middle + 1;
            found = index.address + read_number(&index, &row, DW_EH_PE_sdata4);
        }
    }
    return found;
}

struct address_range function_bounds_find(const struct elf_file *file, uint64_t address)
{
    uint64_t found = file->eh_frame_header ? search_index(file, address) : 0;
    if (!found)
        return (struct address_range){0};
    struct frame_section section = section_at(file, found);
    struct cursor entry = cursor_from(section.bytes, sizeof(uint32_t));
    struct cursor common = elf_file_at(file, found + sizeof(uint32_t) - cursor_u32(&entry));
    cursor_u64(&common); /* its length and id */
    uint8_t encoding = address_encoding(&section, common);
    uint64_t start = read_pointer(&section, &entry, encoding);
    uint64_t size = read_number(&section, &entry, encoding);
    if (entry.failed || address - start >= size)
        return (struct address_range){0};
    return (struct address_range){.start = start, .end = start + size};
}
