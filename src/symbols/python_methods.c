/*
 * Modules and types list their functions in tables of PyMethodDef. Nothing lists those who own the
 * tables, so every word of the binary's data is tried as the start of each kind of owner. These
 * layouts are part of Python's stable ABI, or as good as.
 */
#include "symbols/python_methods.h"

#include <ctype.h>

enum {
    POINTER = sizeof(uint64_t),
    METHOD_FUNCTION = 8,
    METHOD_FLAGS = 16,
    METHOD_SIZE = 32,
    ALL_METHOD_FLAGS = 0x3ff,
    MODULE_NAME = 40,
    MODULE_METHODS = 64,
    TYPE_NAME = 24,
    TYPE_SIZE = 32,
    TYPE_METHODS = 232,
    SPEC_FLAGS = 16,
    SPEC_SLOTS = 24,
    SLOT_SIZE = 16,
    SLOT_OF_METHODS = 64,
    MOST_SLOTS = 128,
    LARGEST_OBJECT = 1 << 20,
    LONGEST_NAME = 200,
};

#define AMBIGUOUS UINT64_MAX

struct search {
    const struct elf_file *file;
    struct map relocated; /* what the loader puts at an address, given a bias of 0 */
    struct map tables;    /* a set of those that have been read */
    struct python_methods *methods;
};

static uint64_t word_at(const struct search *search, uint64_t address)
{
    struct cursor cursor = elf_file_at(search->file, address);
    const struct map_entry *relocated = map_find(&search->relocated, address);
    return relocated ? relocated->number : cursor_u64(&cursor);
}

/* The dotted name that the word points to, or NULL. */
static const char *name_at(const struct search *search, uint64_t address)
{
    uint64_t pointer = word_at(search, address);
    struct cursor text = elf_file_at(search->file, pointer);
    size_t length = 0, most = pointer ? LESSER(cursor_left(&text), LONGEST_NAME) : 0;
    while (length < most &&
           (isalnum(text.at[length]) || text.at[length] == '_' || text.at[length] == '.'))
        length++;
    return length && length < most && !text.at[length] ? (const char *)text.at : NULL;
}

static bool is_code(const struct elf_file *file, uint64_t address)
{
    vector_each (segment, &file->segments)
        if (segment->executable && address >= segment->start && address < segment->end)
            return true;
    return false;
}

/* Of the names that one table has for a function, as `acquire` and `__enter__`, the shortest. */
static void read_table(struct search *search, const char *owner, uint64_t table, bool is_shown)
{
    CLEANUP(map_deinit) struct map own = {0};
    const char *name;
    for (uint64_t at = table; !map_find(&search->tables, at) && (name = name_at(search, at));
         at += METHOD_SIZE) {
        uint64_t flags = word_at(search, at + METHOD_FLAGS);
        if (!flags || flags > ALL_METHOD_FLAGS)
            break;
        map_insert(&search->tables, at);
        struct map_entry *entry = map_insert(&own, word_at(search, at + METHOD_FUNCTION));
        if (!entry->pointer || strlen(name) < strlen(entry->pointer))
            entry->pointer = (void *)name;
    }
    map_each (method, &own) {
        if (!is_code(search->file, method->key))
            continue;
        AUTO_FREE char *whole = format_string("%s.%s", owner, (const char *)method->pointer);
        struct map_entry *entry = map_insert(&search->methods->by_address, method->key);
        entry->number = entry->number || !is_shown
                            ? AMBIGUOUS
                            : string_table_intern(&search->methods->names, whole);
    }
}

static void try_spec(struct search *search, uint64_t at)
{
    const char *name = word_at(search, at + SPEC_FLAGS) <= UINT32_MAX ? name_at(search, at) : NULL;
    uint64_t slots = name && strchr(name, '.') ? word_at(search, at + SPEC_SLOTS) : 0;
    for (uint64_t i = 0, id; slots && i < MOST_SLOTS; i++) {
        id = word_at(search, slots + i * SLOT_SIZE);
        if (!id || id > MOST_SLOTS)
            return;
        if (id == SLOT_OF_METHODS)
            read_table(search, name, word_at(search, slots + i * SLOT_SIZE + POINTER), true);
    }
}

/* A module's definition and a static type are both objects, with a count of references first. */
static void try_object(struct search *search, uint64_t at)
{
    if (word_at(search, at + 2 * (uint64_t)POINTER))
        return;
    const char *name = name_at(search, at + TYPE_NAME);
    if (name && word_at(search, at + TYPE_SIZE) < LARGEST_OBJECT)
        read_table(search, name, word_at(search, at + TYPE_METHODS), strchr(name, '.'));
    bool is_blank = !word_at(search, at + POINTER) && !word_at(search, at + TYPE_NAME) &&
                    !word_at(search, at + TYPE_SIZE);
    if (is_blank && (name = name_at(search, at + MODULE_NAME)))
        read_table(search, name, word_at(search, at + MODULE_METHODS),
                   strcmp(name, "builtins") != 0);
}

void python_methods_read(struct python_methods *methods, const struct elf_file *file)
{
    struct search search = {.file = file, .methods = methods};
    elf_each (entry, file->elf, ELF_RELOCATIONS)
        if (GELF_R_SYM(entry.relocation.r_info) == 0)
            map_insert(&search.relocated, entry.relocation.r_offset)->number =
                (uint64_t)entry.relocation.r_addend;
    elf_each (section, file->elf, ELF_SECTIONS) {
        if (!starts_with(elf_section_name(&section), ".data"))
            continue;
        struct cursor bytes = elf_file_at(file, section.header.sh_addr);
        uint64_t size = LESSER(section.header.sh_size, cursor_left(&bytes));
        for (uint64_t at = section.header.sh_addr; at - section.header.sh_addr < size;
             at += POINTER) {
            if (!word_at(&search, at))
                continue;
            try_spec(&search, at);
            try_object(&search, at);
        }
    }
    map_deinit(&search.relocated);
    map_deinit(&search.tables);
}

const char *python_methods_find(const struct python_methods *methods, uint64_t address)
{
    const struct map_entry *entry = map_find(&methods->by_address, address);
    return entry && entry->number != AMBIGUOUS
               ? string_table_get(&methods->names, (string_id)entry->number)
               : NULL;
}

void python_methods_deinit(struct python_methods *methods)
{
    map_deinit(&methods->by_address);
    string_table_deinit(&methods->names);
}
