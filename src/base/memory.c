#include "base/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

static void (*exhaustion_handler)(void);

void memory_on_exhaustion(void (*handler)(void))
{
    exhaustion_handler = handler;
}

void memory_exhausted(void)
{
    if (exhaustion_handler)
        exhaustion_handler();
    abort();
}

static void *checked(void *block)
{
    if (!block)
        memory_exhausted();
    return block;
}

void *must_malloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *must_calloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *must_realloc(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *copy_string(const char *text)
{
    return checked(strdup(text));
}

char *copy_prefix(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *vformat_string(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        memory_exhausted();
    return text;
}

char *format_string(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = vformat_string(format, arguments);
    va_end(arguments);
    return text;
}

void *memory_expect_dense(void *block, size_t size)
{
    /* All of its pages: realloc could not move a mapping that advice had split in two. */
    size_t before = (uintptr_t)block % (size_t)getpagesize();
    if (size >= 2 * HUGE_PAGE)
        madvise((char *)block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
    return block;
}

void memory_discard(void *block, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t skipped = -(uintptr_t)block % page;
    if (size > skipped)
        madvise((char *)block + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}
