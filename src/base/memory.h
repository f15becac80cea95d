/* Allocation that does not return NULL, and the attributes that release things at scope exit. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointee)
#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_NULL __attribute__((returns_nonnull))

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Hands a pointer over, leaving NULL for its cleanup attribute to find. */
#define TAKE(pointer) \
    ({ \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL; \
        taken_; \
    })

/* The handler must not return. Without one, running out of memory aborts. */
void memory_on_exhaustion(void (*handler)(void));
_Noreturn void memory_exhausted(void);

NEVER_NULL void *must_malloc(size_t size);
NEVER_NULL void *must_calloc(size_t count, size_t size);
NEVER_NULL void *must_realloc(void *block, size_t count, size_t size);
NEVER_NULL char *copy_string(const char *text);
NEVER_NULL char *copy_prefix(const char *text, size_t length);
NEVER_NULL char *format_string(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *vformat_string(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Asks for huge pages, for a large block that is about to be filled. Returns the block. */
void *memory_expect_dense(void *block, size_t size);
/* Frees the whole pages among these bytes of a block, which are never read again. */
void memory_discard(void *block, size_t size);

static inline void free_pointee(void *address)
{
    free(*(void **)address);
}

static inline uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}
