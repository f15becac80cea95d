/* What the preloaded library needs of glibc or musl, and no standard gives it. */
#pragma once

#include <link.h>
#include <stdint.h>
#include <sys/auxv.h>

/* The loader's list of the modules of one namespace: glibc's r_debug_extended. */
struct module_list {
    struct r_debug base;
    const struct module_list *next; /* from version 2 on */
};

#ifdef __GLIBC__

/* The initial stack pointer, which points at argc, followed by argv and the environment. */
extern void *main_stack_end __asm__("__libc_stack_end");
extern const struct module_list glibc_modules __asm__("_r_debug");

static inline const struct module_list *first_module_list(void)
{
    return &glibc_modules;
}

static inline uintptr_t main_stack_top(void)
{
    return (uintptr_t)main_stack_end + sizeof(void *);
}

#else

extern const struct module_list *musl_modules __asm__("_dl_debug_addr");

static inline const struct module_list *first_module_list(void)
{
    return musl_modules;
}

/* The kernel puts those bytes above the pointers to the arguments. */
static inline uintptr_t main_stack_top(void)
{
    return getauxval(AT_RANDOM) & -sizeof(void *);
}

#endif

static inline const struct module_list *next_module_list(const struct module_list *list)
{
    return list->base.r_version >= 2 ? list->next : NULL;
}
