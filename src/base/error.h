/* Errors are returned values that carry a message; NULL means success. */
#pragma once

#include "base/vector.h"

struct error {
    char *message;
};

#define MUST_CHECK __attribute__((warn_unused_result))

NEVER_NULL MUST_CHECK struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2);
/* The message, then the text of the current errno. */
NEVER_NULL MUST_CHECK struct error *error_from_errno(const char *format, ...) PRINTF_LIKE(1, 2);
/* Puts "context: " before the message. Passes NULL through. */
MUST_CHECK struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds to the end of the message. Passes NULL through. */
MUST_CHECK struct error *error_append(struct error *error, const char *format, ...)
    PRINTF_LIKE(2, 3);
void error_free(struct error *error);

#define TRY(expression) \
    do { \
        struct error *tried_ = (expression); \
        if (tried_) \
            return tried_; \
    } while (0)

/* Lines for the user that stop nothing. Libraries collect them; the command prints them. */
struct warnings {
    VECTOR(char *) lines;
};

/* A repeated line is kept once, and a flood is cut short with a line that says so. */
void warnings_add(struct warnings *warnings, const char *format, ...) PRINTF_LIKE(2, 3);
void warnings_deinit(struct warnings *warnings);
