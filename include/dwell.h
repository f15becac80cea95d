/*
 * dwell's programming interface, for C and C++. A program needs none of it to be recorded.
 * Link with `pkg-config --libs dwell`, or with the CMake target dwell::dwell.
 */
#ifndef DWELL_H
#define DWELL_H

#include <stddef.h>

/* The release that this header belongs to. */
#define DWELL_VERSION "0.1.0"

#define DWELL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The release of the library that is running. Signal-safe. */
DWELL_API const char *dwell_version(void);

/*
 * For a pool or arena allocator: reports its blocks to `dwell record --heap`, which samples them
 * as it does malloc's, and tags them allocator=pool. Otherwise these do nothing. Any thread may
 * call them, and they keep errno. They are not signal-safe.
 */

/* Call it after handing the block out. NULL is ignored. */
DWELL_API void dwell_heap_alloc(const void *block, size_t size);
/* Call it before the block can be handed out again. An unknown block is ignored. */
DWELL_API void dwell_heap_free(const void *block);
/* Frees every reported block that starts in the range, as when an arena is reset. */
DWELL_API void dwell_heap_free_range(const void *start, size_t size);

#ifdef __cplusplus
}
#endif

#endif
