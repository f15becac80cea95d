/* Finds the separate file that holds a stripped binary's symbols and DWARF. */
#pragma once

#include "symbols/elf_file.h"

/*
 * Looks by build id, then by debuglink, in the folders of DWELL_DEBUG_PATH and in /usr/lib/debug.
 * A file from another build is never taken. Leaves `debug` initialised either way.
 */
bool debug_file_open(struct elf_file *debug, const struct elf_file *binary, const char *path);
