/* Python's frames. All processes share one module, which numbers the functions that they meet. */
#pragma once

#include "unwind/code_frame.h"

enum {
    UNCONFIRMED_FUNCTION = 0
};

NEVER_NULL struct module *python_module_create(void);
/* Any thread may call it. Past the limit of a million functions, all get one with no name. */
uint32_t python_module_add_function(struct module *module, const char *name, const char *file,
                                    uint32_t first_line);

static inline struct code_frame python_frame_at(struct module *module, uint32_t function,
                                                uint32_t line)
{
    return (struct code_frame){.module = module, .address = (uint64_t)function << 32 | line};
}
