#pragma once

#include "base/vector.h"

enum {
    MAX_INLINE_DEPTH = 256
};

/* One function, inlined or not, that an address lies in. The strings are never NULL. */
struct source_frame {
    const char *symbol; /* not demangled */
    const char *file;
    uint32_t line;
    uint32_t start_line;
};

/* Innermost first. */
typedef VECTOR(struct source_frame) source_frame_vector;
