/* The kernel's frames, which are named from /proc/kallsyms. */
#pragma once

#include "unwind/code_frame.h"

/* NULL unless this user may see the kernel's addresses. */
struct module *kernel_module_create(void);
/*
 * For a kernel that had the symbol at that address. The build id may be empty. NULL unless it is
 * the one that runs, or perf's cache has its list.
 */
struct module *kernel_module_create_of_past(const char *build_id, const char *symbol,
                                            uint64_t address);
/* For a function that /proc names with no address. Only one thread may call it. */
struct code_frame kernel_frame_named(struct module *kernel, struct text name);
