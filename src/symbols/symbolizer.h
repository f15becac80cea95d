/* Names the addresses of one binary, from the best information that it has. */
#pragma once

#include "symbols/function_bounds.h"
#include "symbols/source_frame.h"

struct symbolizer;

struct source_frames {
    const struct source_frame *items; /* innermost first */
    size_t count;                     /* at least 1 */
};

/* Takes the descriptor. The path names code that has no symbol, and leads to a debug file. */
struct error *symbolizer_create(int descriptor, const char *path, struct symbolizer **result);
/* Before the first lookup, which may then wait for a debuginfod server. */
void symbolizer_allow_downloads(struct symbolizer *symbolizer);
/* Moves out what lookups have found wrong with the debug information. */
void symbolizer_take_warnings(struct symbolizer *symbolizer, struct warnings *warnings);
const struct elf_file *symbolizer_file(const struct symbolizer *symbolizer);
/* The result lives as long as the symbolizer. Code with no symbol is named "libfoo.so+0x1a40". */
struct source_frames symbolizer_lookup(struct symbolizer *symbolizer, uint64_t address);
/*
 * "lock", or "pool+0x28" for a place inside a variable of more than `size` bytes. To free; NULL if
 * no symbol covers it.
 */
char *symbolizer_name_variable(struct symbolizer *symbolizer, uint64_t address, size_t size);
/* Whether the address is in the binary's code. */
bool symbolizer_covers(const struct symbolizer *symbolizer, uint64_t address);
/* The addresses of the whole function that this one is in. Empty if they are not known. */
struct address_range symbolizer_function_range(struct symbolizer *symbolizer, uint64_t address);
void symbolizer_destroy(struct symbolizer *symbolizer);
