/* Points the imports of the modules that are loaded now at other functions. */
#pragma once

#include <stddef.h>

struct rebinding {
    const char *name;
    void *replacement;
};

void rebind_imports(const struct rebinding *rebindings, size_t count);
