/* Tells which libdwell a program or library holds. It goes by strings, which outlast `strip`. */
#pragma once

#include "symbols/elf_file.h"

enum libdwell_kind {
    LIBDWELL_NONE,
    LIBDWELL_OTHER_VERSION, /* it never joins our session */
    LIBDWELL_UNANNOUNCED,   /* that of 1.1.0, which joins but leaves no arrival */
    LIBDWELL_CURRENT,
};

enum libdwell_kind libdwell_held_by(const struct elf_file *file);
/* Whether it is linked with the shared libdwell, or is that library. */
bool libdwell_is_named_by(const struct elf_file *file);
