/* Readable names for C++ and Rust symbols. */
#pragma once

#include "base/memory.h"

enum demangle_style {
    DEMANGLE_SHORT,     /* no parameters and no template arguments, as pprof shows by default */
    DEMANGLE_TEMPLATES, /* no parameters */
    DEMANGLE_FULL,
    DEMANGLE_NONE,
};

/*
 * A string to free, or NULL if the symbol is best shown as it is. A C++ name that someone else has
 * demangled is shortened to the style too.
 */
char *demangle(const char *symbol, enum demangle_style style);
/* A function's name as calls show it: short, and with no suffix of a clone but ".part". To free. */
NEVER_NULL char *shown_name_of(const char *symbol);
