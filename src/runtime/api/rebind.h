/* Redirects imported functions, by patching the GOT of each module that is loaded now. */
#pragma once

#include <stddef.h>

struct rebinding {
    const char *name;
    void *replacement;
};

void rebind_imports(const struct rebinding *rebindings, size_t count);
