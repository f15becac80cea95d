/* Reads the part of a unit that -gsplit-dwarf left in a .dwo file, or `dwp` put in a package. */
#pragma once

#include "symbols/dwarf_file.h"

/* What a split unit takes from the skeleton that stands for it in the binary. */
struct skeleton {
    uint64_t id;
    uint64_t base_address;
    struct cursor addresses; /* its part of .debug_addr */
    struct cursor ranges;    /* its part of .debug_ranges, in DWARF 4 */
};

struct skeleton skeleton_of(const struct dwarf_file *file, Dwarf_Die *unit);
/* Both files must outlive `joined`, which holds `unit`. Deinitialise it after a failure too. */
struct error *split_unit_join(struct dwarf_file *joined, Dwarf_Die *unit,
                              const struct dwarf_file *package, const struct skeleton *skeleton);
