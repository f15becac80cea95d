/* Pieces of text that are not NUL-terminated, and need not be valid UTF-8. */
#pragma once

#include <string.h>

#include "base/memory.h"

struct text {
    const char *start;
    size_t length;
};

#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})
/* The two arguments that "%.*s" takes. */
#define TEXT_ARGS(text) (int)(text).length, (text).start

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline struct text text_between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

static inline const char *text_end(struct text text)
{
    return text.start + text.length;
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (!a.length || memcmp(a.start, b.start, a.length) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static inline bool text_starts_with(struct text text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.length >= length && memcmp(text.start, prefix, length) == 0;
}

static inline bool text_ends_with(struct text text, const char *suffix)
{
    size_t length = strlen(suffix);
    return text.length >= length && memcmp(text_end(text) - length, suffix, length) == 0;
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool has_any_prefix(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (starts_with(text, *prefixes))
            return true;
    return false;
}

#define HAS_PREFIX(text, ...) has_any_prefix(text, (const char *const[]){__VA_ARGS__, NULL})

/* How many characters the UTF-8 text has. */
static inline size_t text_width(struct text text)
{
    size_t width = 0;
    for (size_t i = 0; i < text.length; i++)
        width += (text.start[i] & 0xc0) != 0x80;
    return width;
}

/* The first `width` characters of the UTF-8 text. */
static inline struct text text_head(struct text text, size_t width)
{
    size_t length = 0;
    while (length < text.length && ((text.start[length] & 0xc0) == 0x80 || width--))
        length++;
    return (struct text){text.start, length};
}

static inline const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* For sorting an array of strings. */
static inline int compare_strings(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}
