/* The kernel's frames, which are named from /proc/kallsyms. */
#pragma once

#include "unwind/code_frame.h"

/* NULL unless this user may see the kernel's addresses. */
struct module *kernel_module_create(void);
/* For a function that /proc names with no address. Only one thread may call it. */
struct code_frame kernel_frame_named(struct module *kernel, struct text name);
