/* Counts the calls to an allocator that do not go through the global scope. */
#pragma once

/*
 * Brings the redirections up to date with the loaded modules. Call it before there are threads, or
 * under the loader's lock. Only the libraries for --heap have it.
 */
__attribute__((weak, visibility("hidden"))) void heap_redirect_update(void);
