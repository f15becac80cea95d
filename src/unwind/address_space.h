/* The code that a process has mapped at one moment. A zeroed space is empty. */
#pragma once

#include "unwind/code_frame.h"

struct code_region {
    uint64_t start;
    uint64_t end;
    uint64_t bias;         /* an address in the process, less this, is the module's own */
    struct module *module; /* NULL for code that no file holds, such as a JIT compiler's */
};

struct address_space {
    VECTOR(struct code_region) regions; /* sorted, and never overlapping */
    struct module *executable;          /* the first file that was mapped */
    struct module *python;              /* the first that has an interpreter, or NULL */
    uint64_t python_bias;
};

/* As mmap does, replaces whatever was there. */
void address_space_insert(struct address_space *space, struct code_region region);
/* The same, for a mapping. `offset` is in the module's file. */
void address_space_map(struct address_space *space, struct module *module, uint64_t start,
                       uint64_t end, uint64_t offset);
/* Maps all the module's code, as the dynamic loader has done. */
void address_space_load(struct address_space *space, struct module *module, uint64_t bias);
void address_space_unload(struct address_space *space, uint64_t bias);
void address_space_copy(struct address_space *copy, const struct address_space *space);
void address_space_copy_range(struct address_space *copy, const struct address_space *space,
                              uint64_t start, uint64_t end);
/* The address as a binary's own, if it is in one's variables; otherwise with no module. */
struct code_frame address_space_find_variable(const struct address_space *space, uint64_t address);
/* With the process's address, which is 0 unless it has a Python whose frames can be read. */
struct python_runtime address_space_python(const struct address_space *space);
uint64_t address_space_program_bias(const struct address_space *space);
void address_space_deinit(struct address_space *space);
