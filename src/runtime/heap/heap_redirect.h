/* Counts the calls to an allocator that do not go through the global scope. */
#pragma once

#include <stdbool.h>

/*
 * Brings the redirections up to date with the loaded modules. Call it before there are threads, or
 * under the loader's lock. Only the libraries for --heap have it.
 */
__attribute__((weak, visibility("hidden"))) void heap_redirect_update(void);
/*
 * Only the recorder can tell for sure, from the program's symbols, and asking it takes time. But
 * jemalloc, tcmalloc and mimalloc all import madvise, and any other exports malloc.
 */
__attribute__((weak, visibility("hidden"))) bool heap_program_may_hold_allocator(void);
/* Hides one of our own wrappers from later lookups, which pass over a symbol whose value is 0. */
void heap_withdraw_symbol(const char *name);
