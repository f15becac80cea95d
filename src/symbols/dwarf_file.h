/* A file's DWARF sections, decompressed, and libdw's reader of them. */
#pragma once

#include <elfutils/libdw.h>

#include "base/buffer.h"
#include "symbols/elf_file.h"

struct dwarf_file {
    Elf *elf;
    Dwarf *dwarf;
    VECTOR(struct buffer) buffers; /* what sections point at, if not at the file */
    VECTOR(struct text) cached;    /* or else at these */
};

struct named_section {
    const char *name;
    struct cursor bytes;
};

bool has_dwarf(const struct elf_file *file);
/* Deinitialise after a failure too. */
struct error *dwarf_file_init(struct dwarf_file *result, const struct elf_file *file);
/* The same with .debug_frame alone, so that the size of the rest costs nothing. */
struct error *dwarf_file_init_frames(struct dwarf_file *result, const struct elf_file *file);
/* The same without `dwarf`, for a package, which libdw refuses. */
struct error *dwarf_file_init_sections(struct dwarf_file *result, const struct elf_file *file);
/* For a zeroed result, whose `buffers` may be filled. The bytes are not copied. */
struct error *dwarf_file_from_sections(struct dwarf_file *result,
                                       const struct named_section *sections, size_t count);
/* Empty if there is none. */
struct cursor dwarf_file_section(const struct dwarf_file *file, const char *name);
void dwarf_file_deinit(struct dwarf_file *file);
