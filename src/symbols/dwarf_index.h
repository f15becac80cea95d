/* Source lines and inlined calls from DWARF. Each unit is indexed when it is first asked about. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/debug_file.h"
#include "symbols/source_frame.h"

struct dwarf_index;

/*
 * NULL if the file has no DWARF that can be read. The search finds the files that it refers to.
 * The file, and what the search points at, must outlive the index.
 */
struct dwarf_index *dwarf_index_open(const struct elf_file *file,
                                     const struct debug_search *search);
/* The same, with no downloads and no warnings. */
struct dwarf_index *dwarf_index_create(const struct elf_file *file);
/* Appends the frames at the address, if it has any. A symbol that is not known is empty. */
void dwarf_index_lookup(struct dwarf_index *index, uint64_t address, source_frame_vector *frames);
/* The function whose code is at the address, or NULL. */
Dwarf_Die *dwarf_index_function(struct dwarf_index *index, uint64_t address);
/* The symbol of the first function that was inlined somewhere and is wanted, or NULL. */
const char *dwarf_index_find_inlined(struct dwarf_index *index,
                                     bool (*is_wanted)(void *context, const char *symbol),
                                     void *context);
void dwarf_index_destroy(struct dwarf_index *index);
