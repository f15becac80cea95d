/* Go's function table (.gopclntab), as Go 1.18 and later write it. It survives stripping. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/source_frame.h"

/* Words of moduledata. The fields in this range move from one release to the next. */
enum {
    GO_MODULE_FIRST_MOVABLE_WORD = 24,
    GO_MODULE_MOVABLE_END = 64,
};

/* Points into the file, which must outlive it. */
struct go_table {
    const struct elf_file *file;
    const char *refusal;  /* why it cannot be read; all else is then zero */
    bool has_start_lines; /* the layout of Go 1.20 and later */
    uint8_t instruction_unit;
    uint8_t wrapper_id; /* the special id of what the compiler generates; 0 if not known */
    uint64_t function_count;
    uint64_t text_start;
    uint64_t module;        /* the address of the runtime's moduledata */
    uint64_t function_data; /* where inlining trees are counted from */
    struct cursor names;
    struct cursor unit_files;
    struct cursor file_names;
    struct cursor value_tables;
    struct cursor functions;
};

struct go_function {
    uint64_t entry;
    uint64_t end; /* the next function's entry */
    const char *name;
    uint32_t start_line;
    uint32_t arguments_size;
    uint32_t defer_return; /* the offset at which it goes on after a recovery, or 0 */
    uint8_t special_id;    /* whose meanings change between releases */
    bool is_assembly;
    bool is_outermost;
    bool switches_stack;
    /* Offsets of its tables. */
    uint32_t frame_sizes;
    uint32_t files;
    uint32_t lines;
    uint32_t inline_indexes;
    uint32_t inline_tree;
    uint32_t unit;
    uint32_t record_size; /* of its description in the table */
};

/* Whether the Go toolchain built the file, of whatever version. */
bool go_built(const struct elf_file *file);
/* Such as "go1.26.3"; empty if the file does not say, as before Go 1.18. */
struct text go_release(const struct elf_file *file);
/* False if the file has no table, or one whose contents contradict the layout that we read by. */
bool go_table_init(struct go_table *table, const struct elf_file *file);
uint64_t go_table_module_word(const struct go_table *table, uint64_t index);
bool go_table_function(const struct go_table *table, uint64_t address,
                       struct go_function *function);
/* The first of that name. A function that assembly calls shares its name with a wrapper. */
bool go_table_function_named(const struct go_table *table, const char *name,
                             struct go_function *function);
/* In order of address, from 0 to `function_count`. */
bool go_table_function_at(const struct go_table *table, uint64_t index,
                          struct go_function *function);
/* Where its instructions end and its padding begins. */
uint64_t go_table_code_end(const struct go_table *table, const struct go_function *function);
const char *go_table_source_file(const struct go_table *table, const struct go_function *function);
/* The outermost function that is inlined in it and has not that special id, or NULL. */
const char *go_table_first_inlined(const struct go_table *table, const struct go_function *function,
                                   uint8_t passed_id);
/* How far the stack pointer is below the return address at this instruction; -1 if not known. */
int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address);
/* Whether it is in a wrapper's own code, and not in a function that is inlined there. */
bool go_table_is_wrapping(const struct go_table *table, const struct go_function *function,
                          uint64_t address);
/* Appends the frames at the address, if it is Go code. Wrappers around others are left out. */
void go_table_lookup(const struct go_table *table, uint64_t address, source_frame_vector *frames);
