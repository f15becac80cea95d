/*
 * libdw reads packages only from 0.191, and has no call that ties a split unit to its skeleton. So
 * a unit is presented to it as a file of its own, in which nothing is left to inherit:
 *
 * - Each section is cut down to the unit's contribution, so that every base offset is 0.
 * - The base address, which lists of ranges and locations count from, becomes a DW_AT_low_pc of the
 *   unit's first entry. It takes the eight bytes of the unit's id, so no other entry moves.
 *
 * The index is that of section 7.3.5 of DWARF 5. GNU's version 2, for DWARF 4, has the same layout.
 */
#include "symbols/split_unit.h"

#include <dwarf.h>

/* DW_SECT_LOCLISTS has the number of version 2's .debug_loc, and DW_SECT_RNGLISTS of its macros. */
enum {
    SECTION_KINDS = DW_SECT_RNGLISTS + 1
};

struct contribution {
    uint64_t offset;
    uint64_t size;
};

struct skeleton skeleton_of(const struct dwarf_file *file, Dwarf_Die *unit)
{
    struct skeleton skeleton = {0};
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &skeleton.id, NULL, NULL);
    dwarf_lowpc(unit, &skeleton.base_address);
    Dwarf_Attribute attribute;
    Dwarf_Word addresses = 0;
    Dwarf_Word ranges = 0;
    dwarf_formudata(dwarf_attr(unit, DW_AT_addr_base, &attribute)
                        ?: dwarf_attr(unit, DW_AT_GNU_addr_base, &attribute),
                    &addresses);
    dwarf_formudata(dwarf_attr(unit, DW_AT_GNU_ranges_base, &attribute), &ranges);
    skeleton.addresses = cursor_from(dwarf_file_section(file, ".debug_addr"), addresses);
    skeleton.ranges = cursor_from(dwarf_file_section(file, ".debug_ranges"), ranges);
    return skeleton;
}

static uint32_t u32_at(struct cursor table, uint64_t index)
{
    table = cursor_from(table, index * sizeof(uint32_t));
    return cursor_u32(&table);
}

/* Counts from 1. 0 if the id is not in the hash table. */
static uint32_t find_row(struct cursor ids, struct cursor rows, uint32_t slots, uint64_t id)
{
    uint64_t step = id >> 32 | 1;
    for (uint64_t probe = 0; probe < slots; probe++) {
        uint64_t slot = (id + probe * step) & (slots - 1);
        struct cursor stored = cursor_from(ids, slot * sizeof id);
        uint32_t row = u32_at(rows, slot);
        if (!row || cursor_u64(&stored) == id)
            return row;
    }
    return 0;
}

static struct error *find_contributions(struct cursor index, uint64_t id,
                                        struct contribution *parts)
{
    uint32_t version = cursor_u32(&index);
    uint64_t columns = cursor_u32(&index);
    uint64_t units = cursor_u32(&index);
    uint32_t slots = cursor_u32(&index);
    if (version != 2 && version != 5)
        return error_new("its index has the unknown version %u", version);
    struct cursor ids = cursor_take(&index, slots * sizeof(uint64_t));
    struct cursor rows = cursor_take(&index, slots * sizeof(uint32_t));
    struct cursor kinds = cursor_take(&index, columns * sizeof(uint32_t));
    struct cursor offsets = cursor_take(&index, units * columns * sizeof(uint32_t));
    struct cursor sizes = cursor_take(&index, units * columns * sizeof(uint32_t));
    uint32_t row = index.failed ? 0 : find_row(ids, rows, slots, id);
    if (index.failed || row > units)
        return error_new("its index is damaged");
    if (!row)
        return error_new("it lacks a unit of the binary, so it may be from another build");
    for (uint64_t column = 0; column < columns; column++) {
        uint32_t kind = u32_at(kinds, column);
        uint64_t cell = (row - 1) * columns + column;
        if (kind < SECTION_KINDS)
            parts[kind] =
                (struct contribution){.offset = u32_at(offsets, cell), .size = u32_at(sizes, cell)};
    }
    return NULL;
}

/* A .dwo file has no index, and NULL stands for the whole of each section. */
static struct cursor part_of(const struct dwarf_file *package, const char *name,
                             const struct contribution *parts, unsigned kind)
{
    struct cursor section = dwarf_file_section(package, name);
    if (!parts)
        return section;
    section = cursor_from(section, parts[kind].offset);
    return cursor_take(&section, parts[kind].size);
}

/* Copies the table, with DW_AT_low_pc first among the attributes of the abbreviation `code`. */
static bool add_base_attribute(struct buffer *result, struct cursor table, uint64_t code)
{
    for (bool is_wanted = false; !is_wanted && !table.failed;) {
        const uint8_t *start = table.at;
        is_wanted = cursor_varint(&table) == code;
        cursor_varint(&table); /* the tag */
        cursor_u8(&table);     /* whether it has children */
        buffer_add(result, start, (size_t)(table.at - start));
        if (is_wanted) {
            buffer_add_varint(result, DW_AT_low_pc);
            buffer_add_varint(result, DW_FORM_addr);
        }
        for (uint64_t name = 1; name;) {
            start = table.at;
            name = cursor_varint(&table);
            if (cursor_varint(&table) == DW_FORM_implicit_const)
                cursor_varint(&table);
            if (is_wanted && name == DW_AT_GNU_dwo_id) {
                /* Kept in a form of no bytes: it tells libdw the format of location lists. */
                buffer_add_varint(result, name);
                buffer_add_varint(result, DW_FORM_implicit_const);
                buffer_add_varint(result, 0);
            } else {
                buffer_add(result, start, (size_t)(table.at - start));
            }
        }
    }
    buffer_add_text(result, cursor_text(table));
    return !table.failed;
}

struct unit_header {
    uint16_t version;
    size_t type_offset; /* in DWARF 5 */
    size_t size;
    struct cursor entries;
};

static struct unit_header read_header(struct cursor unit)
{
    const uint8_t *start = unit.at;
    bool is_64_bit = cursor_u32(&unit) == UINT32_MAX;
    cursor_take(&unit, is_64_bit ? sizeof(uint64_t) : 0);
    struct unit_header header = {.version = cursor_u16(&unit)};
    header.type_offset = (size_t)(unit.at - start);
    /* The offset of the abbreviations and the size of an address; in DWARF 5, a type and an id. */
    cursor_take(&unit, (is_64_bit ? 8U : 4U) + 1 + (header.version >= 5 ? 1 + 8 : 0));
    header.size = (size_t)(unit.at - start);
    header.entries = unit;
    return header;
}

static struct error *rewrite_unit(struct buffer *result, struct buffer *abbreviations,
                                  struct cursor unit, struct cursor table,
                                  const struct skeleton *skeleton)
{
    struct unit_header header = read_header(unit);
    uint64_t code = cursor_varint(&header.entries);
    if (header.entries.failed || !add_base_attribute(abbreviations, table, code))
        return error_new("a unit in it is damaged");
    /* The id ends the header in DWARF 5, and is an attribute of the first entry before that. */
    const uint8_t *attributes = header.entries.at;
    const uint8_t *from = header.version >= 5 ? unit.at + header.size - 8 : attributes;
    const uint8_t *id = memmem(from, header.version >= 5 ? 8 : cursor_left(&header.entries),
                               &skeleton->id, sizeof skeleton->id);
    if (!id)
        return error_new("it is from another build");
    buffer_add_text(result, cursor_text(unit));
    char *copy = result->items;
    size_t id_at = (size_t)(id - unit.at);
    size_t base_at = (size_t)(attributes - unit.at);
    if (header.version >= 5) {
        copy[header.type_offset] = DW_UT_compile;
        base_at -= 8;
        memmove(copy + id_at, copy + id_at + 8, base_at - id_at);
    } else {
        memmove(copy + base_at + 8, copy + base_at, id_at - base_at);
    }
    memcpy(copy + base_at, &skeleton->base_address, 8);
    return NULL;
}

struct error *split_unit_join(struct dwarf_file *joined, Dwarf_Die *unit,
                              const struct dwarf_file *package, const struct skeleton *skeleton)
{
    *joined = (struct dwarf_file){0};
    struct contribution found[SECTION_KINDS] = {0};
    struct cursor index = dwarf_file_section(package, ".debug_cu_index");
    const struct contribution *parts = cursor_left(&index) ? found : NULL;
    TRY(parts ? find_contributions(index, skeleton->id, found) : NULL);

    vector_push(&joined->buffers, {0});
    vector_push(&joined->buffers, {0});
    struct buffer *entries = &joined->buffers.items[0];
    struct buffer *abbreviations = &joined->buffers.items[1];
    TRY(rewrite_unit(entries, abbreviations,
                     part_of(package, ".debug_info.dwo", parts, DW_SECT_INFO),
                     part_of(package, ".debug_abbrev.dwo", parts, DW_SECT_ABBREV), skeleton));
    const struct named_section sections[] = {
        {".debug_info", cursor_over(entries->items, entries->count)},
        {".debug_abbrev", cursor_over(abbreviations->items, abbreviations->count)},
        {".debug_str", dwarf_file_section(package, ".debug_str.dwo")},
        {".debug_str_offsets",
         part_of(package, ".debug_str_offsets.dwo", parts, DW_SECT_STR_OFFSETS)},
        {".debug_loc", part_of(package, ".debug_loc.dwo", parts, DW_SECT_LOCLISTS)},
        {".debug_loclists", part_of(package, ".debug_loclists.dwo", parts, DW_SECT_LOCLISTS)},
        {".debug_rnglists", part_of(package, ".debug_rnglists.dwo", parts, DW_SECT_RNGLISTS)},
        {".debug_addr", skeleton->addresses},
        {".debug_ranges", skeleton->ranges},
    };
    TRY(dwarf_file_from_sections(joined, sections, COUNT_OF(sections)));
    Dwarf_CU *first;
    return dwarf_get_units(joined->dwarf, NULL, &first, NULL, NULL, unit, NULL) == 0
               ? NULL
               : error_new("a unit in it is damaged");
}
