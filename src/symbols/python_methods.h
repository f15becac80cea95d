/* Python's names for a binary's C functions, such as "zlib.compress". They survive stripping. */
#pragma once

#include "base/map.h"
#include "base/string_table.h"
#include "symbols/elf_file.h"

/* Zeroed, it has none. */
struct python_methods {
    struct map by_address;
    struct string_table names;
};

/* It leaves out the language's own, such as `len` and `dict.get`. */
void python_methods_read(struct python_methods *methods, const struct elf_file *file);
/* For the start of a function. NULL if it has no name, or several. */
const char *python_methods_find(const struct python_methods *methods, uint64_t address);
void python_methods_deinit(struct python_methods *methods);
