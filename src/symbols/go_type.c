/* The layouts are those of Type, PtrType, StructType, StructField and ITab in Go's internal/abi. */
#include "symbols/go_type.h"

enum {
    TYPE_SIZE = 0,
    TYPE_POINTER_BYTES = 8,
    TYPE_HASH = 16,
    TYPE_FLAGS = 20,
    TYPE_KIND = 23,
    TYPE_NAME = 40,
    POINTER_ELEMENT = 48,
    SLICE_ELEMENT = 48,
    MAP_KEY = 48,
    MAP_ELEMENT = 56,
    MAP_GROUP = 64,
    STRUCT_PACKAGE = 48,
    STRUCT_FIELDS = 56,
    STRUCT_FIELD_COUNT = 64,
    FIELD_NAME = 0,
    FIELD_TYPE = 8,
    FIELD_OFFSET = 16,
    FIELD_SIZE = 24,
    MAX_FIELDS = 1024,

    NAME_HAS_EXTRA_STAR = 2,
    KIND_MASK = 31,
    LAST_WITH_SHIFTED_OFFSETS = 18,
};

/* 0 if the file does not hold it. */
static uint64_t number_at(const struct go_types *types, uint64_t address, size_t size)
{
    uint64_t number = 0;
    struct cursor bytes = elf_file_at(types->file, address);
    cursor_copy(&bytes, &number, size);
    return number;
}

unsigned go_type_kind(const struct go_types *types, uint64_t type)
{
    return number_at(types, type + TYPE_KIND, 1) & KIND_MASK;
}

/* A byte of flags, then a length and the text. */
static struct cursor name_at(const struct go_types *types, uint64_t address)
{
    struct cursor stored = cursor_from(elf_file_at(types->file, address), 1);
    return cursor_sized(&stored);
}

struct text go_type_name(const struct go_types *types, uint64_t type)
{
    if (!type || !go_type_kind(types, type))
        return TEXT("");
    struct cursor name = name_at(types, types->base + number_at(types, type + TYPE_NAME, 4));
    cursor_take(&name, number_at(types, type + TYPE_FLAGS, 1) & NAME_HAS_EXTRA_STAR ? 1 : 0);
    return name.failed ? TEXT("") : cursor_text(name);
}

bool go_types_init(struct go_types *types, const struct go_table *table, int release, uint64_t type,
                   const char *name)
{
    *types = (struct go_types){.file = table->file,
                               .offset_shift = release <= LAST_WITH_SHIFTED_OFFSETS};
    for (uint64_t word = GO_MODULE_FIRST_MOVABLE_WORD; word < GO_MODULE_MOVABLE_END; word++) {
        types->base = go_table_module_word(table, word);
        if (text_is(go_type_name(types, type), name))
            return true;
    }
    return false;
}

static uint64_t field_count(const struct go_types *types, uint64_t type)
{
    uint64_t count = number_at(types, type + STRUCT_FIELD_COUNT, 8);
    return go_type_kind(types, type) == GO_KIND_STRUCT ? LESSER(count, MAX_FIELDS) : 0;
}

static struct go_field field_at(const struct go_types *types, uint64_t record)
{
    uint64_t type = elf_file_pointer_at(types->file, record + FIELD_TYPE);
    return (struct go_field){
        .type = type,
        .offset = number_at(types, record + FIELD_OFFSET, 8) >> types->offset_shift,
        .size = number_at(types, type + TYPE_SIZE, 8),
    };
}

static struct go_field field_named(const struct go_types *types, uint64_t type, struct text name)
{
    uint64_t count = field_count(types, type);
    uint64_t record = count ? elf_file_pointer_at(types->file, type + STRUCT_FIELDS) : 0;
    for (; count--; record += FIELD_SIZE) {
        struct cursor found = name_at(types, elf_file_pointer_at(types->file, record + FIELD_NAME));
        if (!found.failed && text_equal(cursor_text(found), name))
            return field_at(types, record);
    }
    return (struct go_field){0};
}

struct go_field go_type_field(const struct go_types *types, uint64_t type, const char *path)
{
    const char *end = strchrnul(path, '.');
    struct go_field outer = field_named(types, type, text_between(path, end));
    if (!*end || !outer.type)
        return outer;
    struct go_field inner = go_type_field(types, outer.type, end + 1);
    inner.offset += inner.type ? outer.offset : 0;
    return inner;
}

/* The paths of other packages start with a domain. A structure with no private field has no path.
 */
static bool is_of_standard_library(const struct go_types *types, uint64_t type)
{
    struct cursor path = name_at(types, elf_file_pointer_at(types->file, type + STRUCT_PACKAGE));
    return cursor_left(&path) && !memchr(path.at, '.', cursor_left(&path));
}

/* No list has all the descriptors. They are aligned, and lie among the data that follows `base`. */
uint64_t go_type_find_struct(const struct go_types *types, const char *name, const char *field)
{
    struct text data = cursor_text(elf_file_at(types->file, types->base));
    uint64_t found = 0;
    size_t counts[2] = {0}; /* elsewhere, and in the standard library */
    for (size_t at = -types->base % sizeof found; at + STRUCT_FIELD_COUNT < data.length;
         at += sizeof found) {
        uint64_t type = types->base + at;
        if ((data.start[at + TYPE_KIND] & KIND_MASK) != GO_KIND_STRUCT ||
            !text_is(go_type_name(types, type), name) || !go_type_field(types, type, field).type)
            continue;
        bool is_standard = is_of_standard_library(types, type);
        found = is_standard || !counts[true] ? type : found;
        counts[is_standard]++;
    }
    return counts[counts[true] > 0] == 1 ? found : 0;
}

uint64_t go_type_group_of_string_lists(const struct go_types *types, uint64_t map)
{
    uint64_t key = elf_file_pointer_at(types->file, map + MAP_KEY);
    uint64_t list = elf_file_pointer_at(types->file, map + MAP_ELEMENT);
    uint64_t element = elf_file_pointer_at(types->file, list + SLICE_ELEMENT);
    return go_type_kind(types, map) == GO_KIND_MAP && go_type_kind(types, key) == GO_KIND_STRING &&
                   go_type_kind(types, list) == GO_KIND_SLICE &&
                   go_type_kind(types, element) == GO_KIND_STRING
               ? elf_file_pointer_at(types->file, map + MAP_GROUP)
               : 0;
}

uint64_t go_type_pointee(const struct go_types *types, uint64_t type)
{
    return type && go_type_kind(types, type) == GO_KIND_POINTER
               ? elf_file_pointer_at(types->file, type + POINTER_ELEMENT)
               : 0;
}

uint64_t go_type_size(const struct go_types *types, uint64_t type)
{
    return type ? number_at(types, type + TYPE_SIZE, 8) : 0;
}

bool go_type_is_one_pointer(const struct go_types *types, uint64_t type)
{
    return go_type_size(types, type) == sizeof type &&
           number_at(types, type + TYPE_POINTER_BYTES, 8);
}

struct go_field go_type_field_at(const struct go_types *types, uint64_t type, uint64_t index,
                                 struct text *name)
{
    if (index >= field_count(types, type))
        return (struct go_field){0};
    uint64_t record = elf_file_pointer_at(types->file, type + STRUCT_FIELDS) + index * FIELD_SIZE;
    struct cursor stored = name_at(types, elf_file_pointer_at(types->file, record + FIELD_NAME));
    *name = stored.failed ? TEXT("?") : cursor_text(stored);
    return field_at(types, record);
}

bool go_type_leads_to_string(const struct go_types *types, uint64_t type)
{
    if (go_type_kind(types, type) != GO_KIND_POINTER)
        return go_type_kind(types, type) == GO_KIND_STRING;
    uint64_t element = go_type_pointee(types, type);
    if (!field_count(types, element))
        return false;
    struct go_field first =
        field_at(types, elf_file_pointer_at(types->file, element + STRUCT_FIELDS));
    return !first.offset && go_type_kind(types, first.type) == GO_KIND_STRING;
}

uint64_t go_type_in_itab(const struct go_types *types, struct cursor itab, uint64_t bias)
{
    cursor_u64(&itab); /* the interface's type */
    uint64_t type = cursor_u64(&itab) - bias;
    /* The compiler copies the type's hash here. The runtime leaves 0 in the tables that it makes.
     */
    uint32_t hash = cursor_u32(&itab);
    return !itab.failed && (!hash || hash == number_at(types, type + TYPE_HASH, 4)) ? type : 0;
}
