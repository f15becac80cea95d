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
/* Looks one address up in .eh_frame_hdr. Empty if no entry covers it, or there is no such index. */
struct address_range function_bounds_find(const struct elf_file *file, uint64_t address);
