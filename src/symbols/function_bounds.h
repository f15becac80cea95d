/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "symbols/elf_file.h"

struct address_range {
    uint64_t start;
    uint64_t end;
};

typedef VECTOR(struct address_range) range_vector;

/* Appends a range for each unwind entry, and sorts them. */
void function_bounds_read(const struct elf_file *file, range_vector *bounds);
