/* libdwell's link to a recorder, which it makes when it is loaded. */
#pragma once

#include <string.h>

#include "runtime/event_hooks.h"

/* NULL if events are not being recorded. */
extern __attribute__((visibility("hidden"))) const struct event_hooks *recorder;

/* How much of the text is kept. It does not end inside a character. NULL is empty. */
static inline size_t kept_length(const char *text, size_t limit)
{
    size_t length = text ? strnlen(text, limit + 1) : 0;
    if (length > limit)
        for (length = limit; length > limit - 3 && (text[length] & 0xc0) == 0x80;)
            length--;
    return length;
}
