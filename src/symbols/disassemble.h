#pragma once

#include "symbols/elf_file.h"

struct instruction {
    size_t size; /* at least 1 */
    char text[128];
};

/* False if the file has no bytes there, or is for another processor. */
bool disassemble(const struct elf_file *file, uint64_t address, bool intel_syntax,
                 struct instruction *instruction);
