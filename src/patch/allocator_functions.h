/* Finds the entry points of the allocators in a module: see wire/allocators.h. */
#pragma once

#include "patch/functions.h"

/* It reads only the symbols, so it is much quicker than function_list_read. */
bool module_has_allocator(const struct function_list *list);
/* Gives the functions their forms. In a module with an allocator, mmap and its kin get theirs. */
void allocator_functions_mark(struct function_list *list);
/* The name of an allocator whose messages are in the file, or NULL. They outlast `strip`. */
const char *allocator_named_in(const struct elf_file *file);
