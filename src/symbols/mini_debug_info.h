/* .gnu_debugdata: the symbols of a stripped binary, as an ELF file compressed with xz inside it. */
#pragma once

#include "symbols/elf_file.h"

/* `symbols` must be closed, and stays so if there is no such section or it cannot be read. */
struct error *mini_debug_info_open(struct elf_file *symbols, const struct elf_file *binary);
