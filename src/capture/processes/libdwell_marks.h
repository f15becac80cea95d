/* Tells which libdwell a program or library holds. It goes by strings, which outlast `strip`. */
#pragma once

#include "symbols/elf_file.h"

enum libdwell_kind {
    LIBDWELL_NONE,
    LIBDWELL_OTHER_VERSION, /* it never joins our session */
    LIBDWELL_CURRENT,
};

enum libdwell_kind libdwell_held_by(const struct elf_file *file);
/* Whether it is linked with the shared libdwell, or is that library. */
bool libdwell_is_named_by(const struct elf_file *file);
/* The address of its struct door, as the file numbers it, or 0. */
uint64_t libdwell_find_door(const struct elf_file *file);
