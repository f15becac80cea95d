/*
 * The one way to loop over a table of an ELF file:
 *
 *     elf_each (entry, file->elf, ELF_SYMBOLS)
 *         use(elf_symbol_name(&entry), entry.symbol.st_value);
 *     elf_each (entry, file->elf, ELF_RELOCATIONS, .only_section = ".rela.dyn")
 *         use(entry.relocation.r_offset);
 *
 * A table that is missing or cannot be read is empty, and so is every table of a NULL file.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "base/memory.h"

enum elf_table {
    ELF_SEGMENTS,
    ELF_SECTIONS, /* only those with contents: not .bss, nor the code of a debug file */
    /* These three pass through every section of the right type. */
    ELF_SYMBOLS, /* .symtab and .dynsym */
    ELF_RELOCATIONS,
    ELF_DYNAMIC,
};

struct elf_iterator {
    Elf *elf;
    enum elf_table table;
    const char *only_section; /* a name, or NULL */

    /* The current section, or the one that holds the current entry. */
    Elf_Scn *section;
    GElf_Shdr header;
    Elf_Data *data; /* not loaded for ELF_SECTIONS */

    int index; /* of the current entry, in its section or among the segments */
    union {
        GElf_Phdr segment;
        GElf_Sym symbol;
        GElf_Rela relocation;
        GElf_Dyn dynamic;
    };
};

#define elf_each(name, file, ...) \
    for (struct elf_iterator name = {.index = -1, .elf = (file), .table = __VA_ARGS__}; \
         elf_iterator_next(&name);)

bool elf_iterator_next(struct elf_iterator *iterator);

/* Each of these is empty if there is no name, or if it cannot be read. */
NEVER_NULL const char *elf_section_name(const struct elf_iterator *iterator);
NEVER_NULL const char *elf_symbol_name(const struct elf_iterator *iterator);
/* Of the symbol that the current relocation refers to. */
NEVER_NULL const char *elf_relocation_name(const struct elf_iterator *iterator);
