#include "base/error.h"

#include <errno.h>

enum {
    MAX_WARNINGS = 50
};

#define FORMATTED(format) \
    ({ \
        va_list arguments; \
        va_start(arguments, format); \
        char *formatted = vformat_string(format, arguments); \
        va_end(arguments); \
        formatted; \
    })

struct error *error_new(const char *format, ...)
{
    struct error *error = must_malloc(sizeof *error);
    error->message = FORMATTED(format);
    return error;
}

struct error *error_from_errno(const char *format, ...)
{
    int cause = errno;
    AUTO_FREE char *what = FORMATTED(format);
    return error_new("%s: %s", what, strerror(cause));
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    AUTO_FREE char *context = FORMATTED(format);
    AUTO_FREE char *cause = error->message;
    error->message = format_string("%s: %s", context, cause);
    return error;
}

struct error *error_append(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    AUTO_FREE char *more = FORMATTED(format);
    AUTO_FREE char *start = error->message;
    error->message = format_string("%s%s", start, more);
    return error;
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

void warnings_add(struct warnings *warnings, const char *format, ...)
{
    if (warnings->lines.count > MAX_WARNINGS)
        return;
    AUTO_FREE char *line = FORMATTED(format);
    vector_each (known, &warnings->lines)
        if (strcmp(*known, line) == 0)
            return;
    if (warnings->lines.count == MAX_WARNINGS)
        vector_push(&warnings->lines, copy_string("there are more warnings than these"));
    else
        vector_push(&warnings->lines, TAKE(line));
}

void warnings_deinit(struct warnings *warnings)
{
    vector_each (line, &warnings->lines)
        free(*line);
    vector_free(&warnings->lines);
}
