#pragma once

#include "symbols/elf_file.h"

struct instruction {
    size_t size; /* at least 1 */
    char text[128];
    /* Of a call or jump: where it goes, or else the fixed place that it reads that from. Or 0. */
    uint64_t target;
    uint64_t target_slot;
};

/* False if the file has no bytes there, or is for another processor. */
bool disassemble(const struct elf_file *file, uint64_t address, bool intel_syntax,
                 struct instruction *instruction);
