/* A frame as the unwinder finds it, before it has a name. */
#pragma once

#include "unwind/module.h"

struct code_frame {
    struct module *module; /* NULL: code that no known file holds; `address` is then 0 */
    uint64_t address;      /* the module's own; in a caller, one inside the call instruction */
};

typedef VECTOR(struct code_frame) code_frame_vector;
