/* The files of web/, which cmake/page.cmake puts into the binary. */
#pragma once

#include "base/text.h"

struct asset {
    const char *name;
    struct text bytes;
};

/* Ends with one that has no name. */
extern const struct asset assets[];
