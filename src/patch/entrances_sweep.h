/* What the sweep shares with the processor's part, which reads the instructions. */
#pragma once

#include "patch/entrances.h"
#include "patch/machine.h"
#include "symbols/function_bounds.h"

struct sweep {
    struct entrances *entrances;
    const struct elf_file *file;
    range_vector functions;
    struct instruction_reader reader;
    bool has_fixed_addresses;
    struct address_range function; /* empty between functions */
    struct entrance running_on;    /* the last instruction, if control passes to the next */
};

/* Notes a way to the address, if that is in a function. */
void sweep_add(struct sweep *sweep, uint64_t target, struct entrance entrance);
void machine_sweep_range(struct sweep *sweep, uint64_t start, uint64_t end);
