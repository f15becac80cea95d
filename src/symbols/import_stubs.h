/* The processor's part in naming PLT entries. */
#pragma once

#include "symbols/elf_file.h"

struct import_stub {
    uint64_t slot; /* that it jumps through; 0 if these bytes are no stub */
    uint64_t size; /* never 0 */
};

/* `section` is the one that holds the address. */
struct import_stub import_stub_at(const struct elf_file *file, const GElf_Shdr *section,
                                  uint64_t address);
