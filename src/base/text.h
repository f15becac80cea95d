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

static inline const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
