/* Readable names for C++ and Rust symbols. */
#pragma once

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
