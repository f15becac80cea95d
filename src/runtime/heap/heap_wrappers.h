/* Wrappers for an allocator that LD_PRELOAD cannot stand in for: one for each allocator_form. */
#pragma once

#include <stdint.h>

#include "wire/allocators.h"

/* No entry point takes more than five words, but for mmap. */
typedef uintptr_t any_function(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                               uintptr_t fifth);

/*
 * A thunk jumps to its form's stub, with the function's own arguments, and with the address at
 * which the function goes on in a scratch register. The stub passes that as one more argument. Only
 * the libraries that sample the heap have them.
 */
extern __attribute__((weak, visibility("hidden"))) const char heap_stubs[];
