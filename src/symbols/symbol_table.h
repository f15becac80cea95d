/* The functions or variables that ELF symbols name, one name for each address. */
#pragma once

#include "base/arena.h"
#include "symbols/elf_file.h"

struct symbol {
    uint64_t start;
    uint64_t end; /* equal to `start` if the symbol has no size */
    const char *name;
    unsigned obscurity; /* among aliases, the lowest is the name that people know */
    unsigned type;      /* STT_FUNC and so on */
    bool is_local;
};

/* A zeroed table is empty. Names point into the files, which must outlive it. */
struct symbol_table {
    VECTOR(struct symbol) symbols;
    struct arena made_names;
};

void symbol_table_add_file(struct symbol_table *table, const struct elf_file *file);
void symbol_table_add_variables(struct symbol_table *table, const struct elf_file *file);
/* Names the stubs through which a module calls into others, as "malloc@plt". */
void symbol_table_add_import_stubs(struct symbol_table *table, const struct elf_file *file);
/* Call once, after adding and before looking up. */
void symbol_table_sort(struct symbol_table *table);
const struct symbol *symbol_table_covering(const struct symbol_table *table, uint64_t address);
const struct symbol *symbol_table_starting_at(const struct symbol_table *table, uint64_t address);
void symbol_table_deinit(struct symbol_table *table);

/* The copies and pieces that a compiler makes of a function count as that function. */
size_t length_without_clone_suffix(const char *name);
