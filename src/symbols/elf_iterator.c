#include "symbols/elf_iterator.h"

#include <string.h>

static bool holds_table(const struct elf_iterator *iterator)
{
    GElf_Word type = iterator->header.sh_type;
    switch (iterator->table) {
    case ELF_SYMBOLS:
        return type == SHT_SYMTAB || type == SHT_DYNSYM;
    case ELF_RELOCATIONS:
        return type == SHT_RELA;
    case ELF_DYNAMIC:
        return type == SHT_DYNAMIC;
    default:
        return type != SHT_NOBITS;
    }
}

static bool next_section(struct elf_iterator *iterator)
{
    while ((iterator->section = elf_nextscn(iterator->elf, iterator->section)))
        if (gelf_getshdr(iterator->section, &iterator->header) && holds_table(iterator) &&
            (!iterator->only_section ||
             strcmp(elf_section_name(iterator), iterator->only_section) == 0))
            return true;
    return false;
}

/* libelf checks the index against the size of the data. */
static bool read_entry(struct elf_iterator *iterator)
{
    switch (iterator->table) {
    case ELF_SYMBOLS:
        return gelf_getsym(iterator->data, iterator->index, &iterator->symbol);
    case ELF_RELOCATIONS:
        return gelf_getrela(iterator->data, iterator->index, &iterator->relocation);
    default:
        return gelf_getdyn(iterator->data, iterator->index, &iterator->dynamic);
    }
}

bool elf_iterator_next(struct elf_iterator *iterator)
{
    if (iterator->table == ELF_SECTIONS)
        return next_section(iterator);
    iterator->index++;
    if (iterator->table == ELF_SEGMENTS)
        return gelf_getphdr(iterator->elf, iterator->index, &iterator->segment);
    while (!iterator->data || !read_entry(iterator)) {
        if (!next_section(iterator))
            return false;
        iterator->data = elf_getdata(iterator->section, NULL);
        iterator->index = 0;
    }
    return true;
}

const char *elf_section_name(const struct elf_iterator *iterator)
{
    size_t names;
    if (elf_getshdrstrndx(iterator->elf, &names) != 0)
        return "";
    return elf_strptr(iterator->elf, names, iterator->header.sh_name) ?: "";
}

const char *elf_symbol_name(const struct elf_iterator *iterator)
{
    return elf_strptr(iterator->elf, iterator->header.sh_link, iterator->symbol.st_name) ?: "";
}

const char *elf_relocation_name(const struct elf_iterator *iterator)
{
    Elf_Scn *symbols = elf_getscn(iterator->elf, iterator->header.sh_link);
    int index = (int)GELF_R_SYM(iterator->relocation.r_info);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!index || !gelf_getshdr(symbols, &header) ||
        !gelf_getsym(elf_getdata(symbols, NULL), index, &symbol))
        return "";
    return elf_strptr(iterator->elf, header.sh_link, symbol.st_name) ?: "";
}
